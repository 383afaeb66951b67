// A run, as the plain data that goes to a state and comes back.
import type { Request } from "../generated/interfaces/airsl-wasm-sandbox.js";
import { errorFor, messageOf, type Failure } from "./errors.js";
import type { Output, Run, ScriptOptions, Usage } from "./options.js";
import { fromLua, toLua } from "./values.js";
import type { Stream } from "./wasi.js";

export interface Task {
  request: Request;
  stdin: Uint8Array;
}

export type Ended = { answer: Uint8Array; usage: Usage } | { failure: Failure; usage?: Usage };

const bytesOf = (data: string | Uint8Array) => (typeof data === "string" ? new TextEncoder().encode(data) : data);

/** The requests, for a sandbox that answers each with an `Answer`. */
export abstract class Requests<Answer> {
  protected abstract perform(task: Task): Answer;

  /** Runs a script and gives its first result. */
  eval(source: string | Uint8Array, options?: ScriptOptions): Answer {
    return this.#script("eval", source, options);
  }

  /** Runs a script and discards what it returns. */
  execute(source: string | Uint8Array, options?: ScriptOptions): Answer {
    return this.#script("execute", source, options);
  }

  /** Runs a script and keeps the table it returns for `call`. Gives the names of its functions. */
  load(source: string | Uint8Array, options?: ScriptOptions): Answer {
    return this.#script("load", source, options);
  }

  /** Calls a function that `load` kept, or a global one, and gives its first result. */
  call(name: string, ...args: unknown[]): Answer {
    return this.perform({ request: { tag: "call", val: { name, args: toLua(args) } }, stdin: bytesOf("") });
  }

  #script(tag: "eval" | "execute" | "load", source: string | Uint8Array, options: ScriptOptions = {}): Answer {
    const { name = "script", args = [], stdin = "" } = options;
    const val = { name, source: bytesOf(source), args, canRequire: false };
    return this.perform({ request: { tag, val }, stdin: bytesOf(stdin) });
  }
}

/** Collects what a run writes. A character may be split between writes. */
export class Capture {
  #text: Output = { stdout: "", stderr: "" };
  #decoders = {
    stdout: new TextDecoder("utf-8", { ignoreBOM: true }),
    stderr: new TextDecoder("utf-8", { ignoreBOM: true }),
  };

  write(stream: Stream, bytes: Uint8Array): void {
    this.#text[stream] += this.#decoders[stream].decode(bytes, { stream: true });
  }

  /** What has come since the last time. */
  take(): Output {
    const text = this.#text;
    this.#text = { stdout: "", stderr: "" };
    return text;
  }

  finish(): Output {
    const { stdout, stderr } = this.take();
    return { stdout: stdout + this.#decoders.stdout.decode(), stderr: stderr + this.#decoders.stderr.decode() };
  }
}

export function conclude(ended: Ended, output: Output): Run {
  if ("failure" in ended) throw errorFor({ ...ended.failure, ...output, usage: ended.usage });
  try {
    return { value: fromLua(ended.answer), ...output, usage: ended.usage };
  } catch (cause) {
    const message = `cannot convert the result: ${messageOf(cause)}`;
    throw errorFor({ kind: "conversion", message, ...output, usage: ended.usage });
  }
}
