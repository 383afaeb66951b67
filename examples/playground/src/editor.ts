import { StreamLanguage } from "@codemirror/language";
import { lua } from "@codemirror/legacy-modes/mode/lua";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { ChangeSet, EditorState, Text, type Extension } from "@codemirror/state";
import { keymap, type ViewUpdate } from "@codemirror/view";
import { basicSetup, EditorView } from "codemirror";

export class Editor {
  readonly #view: EditorView;
  readonly #extensions: Extension;
  /** The text that was last run, and the edits since. */
  #ran = { text: Text.empty, edits: ChangeSet.empty(0).desc };

  constructor(parent: Element, onEdit: () => void) {
    const onUpdate = ({ docChanged, changes }: ViewUpdate) => {
      if (!docChanged) return;
      this.#ran.edits = this.#ran.edits.composeDesc(changes.desc);
      onEdit();
    };
    this.#extensions = [
      // The page runs the script on this key, so the editor must not add a line.
      keymap.of([{ key: "Mod-Enter", run: () => true }]),
      basicSetup,
      StreamLanguage.define(lua),
      lintGutter(),
      EditorView.updateListener.of(onUpdate),
      EditorView.contentAttributes.of({ "aria-label": "Lua source" }),
    ];
    this.#view = new EditorView({ parent });
  }

  get text(): string {
    return this.#view.state.doc.toString();
  }

  /** Shows another script, with an undo history of its own. */
  open(doc: string): void {
    this.#view.setState(EditorState.create({ doc, extensions: this.#extensions }));
    this.startRun();
  }

  /** From now on, the methods below take line numbers of the text as it is at present. */
  startRun(): void {
    const text = this.#view.state.doc;
    this.#ran = { text, edits: ChangeSet.empty(text.length).desc };
    this.#view.dispatch(setDiagnostics(this.#view.state, []));
  }

  /** The number that a line has now; nothing if it has been deleted. */
  numberNow(line: number): number | undefined {
    const range = this.#rangeNow(line);
    return range && this.#view.state.doc.lineAt(range.from).number;
  }

  mark(line: number, message: string): void {
    const range = this.#rangeNow(line);
    if (range) this.#view.dispatch(setDiagnostics(this.#view.state, [{ ...range, message, severity: "error" }]));
  }

  select(line: number): void {
    const range = this.#rangeNow(line);
    if (!range) return;
    this.#view.dispatch({ selection: { anchor: range.from, head: range.to }, scrollIntoView: true });
    this.#view.focus();
  }

  /** Without the indentation, which the editor rewrites when a line is opened above. */
  #rangeNow(number: number): { from: number; to: number } | undefined {
    const { text, edits } = this.#ran;
    const line = text.line(Math.max(1, Math.min(number, text.lines)));
    const start = line.to - line.text.trimStart().length;
    const from = edits.mapPos(start, 1);
    if (start === line.to) return { from, to: from };
    const to = edits.mapPos(line.to, -1);
    return from < to && edits.touchesRange(start, line.to) !== "cover" ? { from, to } : undefined;
  }
}
