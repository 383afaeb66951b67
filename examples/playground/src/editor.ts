import { StreamLanguage } from "@codemirror/language";
import { lua } from "@codemirror/legacy-modes/mode/lua";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { keymap } from "@codemirror/view";
import { basicSetup, EditorView } from "codemirror";

export class Editor {
  #view: EditorView;

  constructor(parent: Element, onRun: () => void) {
    const run = () => {
      onRun();
      return true;
    };
    const extensions = [
      keymap.of([{ key: "Mod-Enter", run }]),
      basicSetup,
      StreamLanguage.define(lua),
      lintGutter(),
      EditorView.contentAttributes.of({ "aria-label": "Lua source" }),
    ];
    this.#view = new EditorView({ parent, extensions });
  }

  get text(): string {
    return this.#view.state.doc.toString();
  }

  set text(insert: string) {
    this.#view.dispatch({ changes: { from: 0, to: this.#view.state.doc.length, insert } });
  }

  /** Underlines one line, or none. */
  mark(line: number | undefined, message = ""): void {
    const lines = line === undefined ? [] : [this.#line(line)];
    const marks = lines.map(({ from, to }) => ({ from, to, message, severity: "error" as const }));
    this.#view.dispatch(setDiagnostics(this.#view.state, marks));
  }

  select(line: number): void {
    const { from, to } = this.#line(line);
    this.#view.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
    this.#view.focus();
  }

  /** The text may have become shorter since it ran. */
  #line(number: number) {
    const { doc } = this.#view.state;
    return doc.line(Math.max(1, Math.min(number, doc.lines)));
  }
}
