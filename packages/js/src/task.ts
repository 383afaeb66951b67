// A run, as the plain data that goes to a state and comes back.
import type { Request } from "../generated/interfaces/airsl-wasm-sandbox.js";
import { errorFor, messageOf, type Failure } from "./errors.js";
import { checkLimit, type Output, type Run, type ScriptOptions, type Usage } from "./options.js";
import { pack, unpack, type Value } from "./values.js";
import type { Stream } from "./wasi.js";

export interface Task {
  request: Request;
  stdin: Uint8Array;
  instructionLimit?: number | null;
}

/** Values are still MessagePack. Text in place of the further results says why they are not data. */
export type Ended =
  | { answer: Uint8Array; resultCount: number; furtherResults: Uint8Array | string; usage: Usage }
  | { failure: Failure; raised?: Uint8Array; usage?: Usage };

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
    return this.perform({ request: { tag: "call", val: { name, args: pack(args) } }, stdin: bytesOf("") });
  }

  #script(tag: "eval" | "execute" | "load", source: string | Uint8Array, options: ScriptOptions = {}): Answer {
    const { name = "script", args = [], stdin = "", instructionLimit } = options;
    if (instructionLimit !== undefined) checkLimit("instructionLimit", instructionLimit);
    const val = { name, source: bytesOf(source), args, canRequire: false };
    return this.perform({ request: { tag, val }, stdin: bytesOf(stdin), instructionLimit });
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

  /** Takes text that was decoded elsewhere. */
  add({ stdout, stderr }: Output): void {
    this.#text.stdout += stdout;
    this.#text.stderr += stderr;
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
  if ("failure" in ended) {
    throw errorFor({ ...ended.failure, ...output, usage: ended.usage, value: raisedValue(ended.raised) });
  }
  const { answer, resultCount, furtherResults, usage } = ended;
  const convert = (encoded: Uint8Array | string, subject: string) => {
    try {
      if (typeof encoded === "string") throw new Error(encoded);
      return unpack(encoded);
    } catch (cause) {
      throw errorFor({ kind: "conversion", message: `cannot convert ${subject}: ${messageOf(cause)}`, ...output, usage });
    }
  };
  const value = convert(answer, "the result");
  let values = resultCount > 1 ? undefined : [value].slice(0, resultCount);
  const get = () => (values ??= [value, ...(convert(furtherResults, "the results after the first") as Value[])]);
  // Not enumerable, so that copying or logging a run cannot throw.
  return Object.defineProperty({ value, ...output, usage } as Run, "values", { get });
}

export function raisedValue(raised?: Uint8Array): Value | undefined {
  try {
    return raised?.length ? unpack(raised) : undefined;
  } catch {
    // The script's error matters more, and its message shows the table.
    return undefined;
  }
}
