// The panel that shows how a run is going, and how it ended.
import type { ErrorKind, Usage } from "airsl-wasm";

import { byId, setHidden } from "./dom.js";
import type { Editor } from "./editor.js";
import type { Ending, Fault } from "./run.js";
import { TextPane } from "./text-pane.js";

const REFRESH_MS = 100;
const STALL_MS = 3000;
/** Output is followed while the view is within this many pixels of its end. */
const NEAR_END = 40;

const HEADINGS: Partial<Record<ErrorKind, string>> = {
  syntax: "Syntax error",
  runtime: "Error",
  denied: "Refused",
  exit: "Exited",
  instructions: "Instruction limit reached",
  memory: "Memory limit reached",
  output: "Output limit reached",
  timeout: "Timed out",
};

const count = (number: number) => Math.round(number).toLocaleString("en");
const megabytes = (bytes: number) => (bytes / 1e6).toFixed(1);

function show(id: string, text: string): void {
  // Writing the same text again would make a screen reader repeat it.
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export class Results {
  readonly #panes = { stdout: new TextPane(byId("stdout")), stderr: new TextPane(byId("stderr")), value: new TextPane(byId("value")) };
  #timer?: number;
  #lastDownload = 0;
  #started?: number;
  #ended?: number;
  #usageSoFar?: Usage;
  /** In the text that was run. */
  #line?: number;
  /** Where the view was last put, while it follows the output. */
  #followedTo?: number;

  constructor(private readonly editor: Editor) {
    byId("line").onclick = () => this.#line !== undefined && editor.select(this.#line);
  }

  clear(): void {
    clearInterval(this.#timer);
    this.#started = this.#ended = this.#usageSoFar = this.#line = undefined;
    for (const pane of Object.values(this.#panes)) pane.clear();
    setHidden(byId("error"), true);
    show("usage", "");
    this.#setStatus("ready", "Ready");
  }

  load(): void {
    this.clear();
    this.#setStatus("loading", "Loading Lua…");
    byId("progress").removeAttribute("value");
    this.#lastDownload = performance.now();
    this.#timer = setInterval(() => this.#refresh(), REFRESH_MS);
  }

  download(loaded: number, total: number): void {
    this.#lastDownload = loaded < total ? performance.now() : Infinity;
    byId<HTMLProgressElement>("progress").value = loaded / total;
    show("usage", `${megabytes(loaded)} of ${megabytes(total)} MB`);
  }

  start(): void {
    this.#started = performance.now();
    this.#setStatus("running", "Running…");
    this.#refresh();
  }

  write(stream: "stdout" | "stderr", text: string): void {
    this.#panes[stream].add(text);
  }

  noteUsage(usage: Usage): void {
    this.#usageSoFar = usage;
  }

  stopClock(): void {
    this.#ended ??= performance.now();
  }

  end(ending: Ending, wasStopped: boolean): void {
    clearInterval(this.#timer);
    const flush = this.#followingOutput();
    if ("returned" in ending) {
      this.#panes.value.add(ending.returned);
      this.#setStatus("finished", "Finished");
    } else if (wasStopped) {
      this.#setStatus("stopped", "Stopped");
    } else {
      this.#showFault(ending.fault);
    }
    this.#showUsage(ending.usage);
    flush();
  }

  /** Keeps the button's number that of the marked line. */
  followEdit(): void {
    const number = this.#line === undefined ? undefined : this.editor.numberNow(this.#line);
    setHidden(byId("line"), number === undefined);
    show("line", `Line ${number ?? ""}`);
  }

  #refresh(): void {
    if (this.#started === undefined) {
      byId("stalled").hidden = performance.now() - this.#lastDownload < STALL_MS;
      return;
    }
    const flush = this.#followingOutput();
    this.#showUsage();
    flush();
  }

  /** Notes where the view is before anything moves it, and gives the function that shows new text. */
  #followingOutput(): () => void {
    const view = byId("streams");
    const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < NEAR_END;
    // The end can move away by itself, as blocks of text are laid out late.
    const follows = isAtEnd || view.scrollTop >= (this.#followedTo ?? Infinity);
    return () => {
      for (const pane of Object.values(this.#panes)) pane.flush();
      const value = byId("value");
      if (follows) view.scrollTop = value.hasChildNodes() ? value.offsetTop - view.clientHeight / 2 : view.scrollHeight;
      this.#followedTo = follows ? view.scrollTop : undefined;
    };
  }

  #showUsage(exact?: Usage): void {
    if (this.#started === undefined) return show("usage", "");
    const usage = exact ?? this.#usageSoFar;
    const parts = usage ? [`${count(usage.instructions)} instructions`, `${count(usage.peakMemory / 1024)} KiB`] : [];
    const counted = parts.join(" · ") + (usage && !exact ? " at the last output" : "");
    const time = `${count((this.#ended ?? performance.now()) - this.#started)} ms`;
    show("usage", usage ? `${counted} · ${time}` : time);
  }

  #showFault({ kind, message, traceback, line }: Fault): void {
    this.#setStatus(kind === "exit" ? "stopped" : "failed", (kind && HEADINGS[kind]) ?? "Failed");
    show("message", `${message}\n${traceback}`.trimEnd());
    setHidden(byId("error"), false);
    this.#line = line;
    this.followEdit();
    if (line !== undefined) this.editor.mark(line, message);
  }

  #setStatus(state: string, text: string): void {
    byId("results").dataset.state = state;
    byId("stalled").hidden = true;
    show("status", text);
  }
}
