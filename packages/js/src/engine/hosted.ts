import { resolve } from "node:path";

import { errorFor } from "../errors.js";
import { refuseOpaque } from "../options.js";
import { pack } from "../values.js";
import { exchange, type Request } from "./exchange.js";
import type { Message } from "./frames.js";
import { serving } from "./host-call.js";
import { bytesOf, isAbortable, pathOf, refuseUnknown, signalOf, split } from "./options.js";
import type { Abortable, Callbacks, EngineOptions, PluginOptions, RunOptions } from "./options.js";
import { WorkerError, type EngineRun } from "./report.js";
import { handles, newId, NO_REQUEST, Worker } from "./worker.js";

/** What engines and plugins share. */
export abstract class Hosted {
  readonly #handle = newId();
  readonly #callbacks: Callbacks;
  #settings: Message;
  /** The worker in which it is open. */
  #worker?: Worker;
  /** The worker that was last asked to open it, and may still be doing so. */
  #asked?: Worker;
  /** The end of the latest opening. They take turns. */
  #turn: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  protected constructor(options: EngineOptions, plugin?: object) {
    const [settings, callbacks] = split(options);
    this.#settings = { ...settings, handle: this.#handle, plugin };
    this.#callbacks = callbacks;
    // A call under way holds the callbacks, so it is not stopped when its engine is collected.
    handles.register(callbacks, this.#handle);
  }

  /** Runs a script and gives its first result. */
  eval(source: string | Uint8Array, options?: RunOptions): Promise<EngineRun> {
    return this.#perform(() => this.#script("eval", source, options));
  }

  /** Runs a script and discards what it returns. */
  execute(source: string | Uint8Array, options?: RunOptions): Promise<EngineRun> {
    return this.#perform(() => this.#script("execute", source, options));
  }

  /** Runs a script and keeps the table it returns for `call`. Gives the names of its functions. */
  load(source: string | Uint8Array, options?: RunOptions): Promise<EngineRun> {
    return this.#perform(() => this.#script("load", source, options));
  }

  /**
   * Calls a function that was loaded, or a global one, and gives its first result.
   *
   * A last argument of `{ signal }`, with an `AbortSignal` or `undefined`, is not passed on: it can stop the call.
   */
  call(name: string, ...args: unknown[]): Promise<EngineRun> {
    return this.#perform(() => {
      const signal = isAbortable(args.at(-1)) ? signalOf(args.pop() as Abortable) : undefined;
      return { message: { type: "call", handle: this.#handle, name }, value: pack(args), signal };
    });
  }

  /**
   * Calls the `ext.on` handler of one of `events`. With no handler the result is `null`.
   *
   * The payload is JSON, so `null` arrives as `json.null`. The default is an empty table.
   */
  dispatch(name: string, payload: unknown = {}, options: Abortable = {}): Promise<EngineRun> {
    const message = { type: "dispatch", handle: this.#handle, name };
    return this.#perform(() => ({ message, value: pack(payload), signal: signalOf(options) }));
  }

  /** Writes the calls so far to a file for `airsl-wasm replay`. It needs `record: true`. */
  async saveRecording(path: string | URL): Promise<void> {
    this.#checkOpen();
    // To open it again would write an empty recording.
    if (this.#worker?.ended) {
      throw new WorkerError({ kind: "worker", message: "the recording was lost with the worker that held it", stdout: "", stderr: "" });
    }
    await this.#perform(() => ({ message: { type: "save", handle: this.#handle, path: resolve(pathOf(path)) } }));
  }

  /** Stops its calls, and lets go of its memory and open files. */
  close(): void {
    this.#isClosed = true;
    this.#asked?.send(NO_REQUEST, { type: "close", handle: this.#handle });
  }

  /** Opens it anew, with these changes to a plugin's code. */
  protected open(code?: object, signal?: AbortSignal): Promise<EngineRun> {
    return this.#inTurn(() => {
      const settings = this.#settings;
      return this.#open(code ? { ...settings, plugin: { ...(settings.plugin as object), ...code } } : settings, signal);
    });
  }

  async #open(settings: Message, signal?: AbortSignal): Promise<EngineRun> {
    this.#checkOpen();
    const worker = Worker.current();
    const message = { ...settings, account: this.#callbacks.books?.join(worker) };
    this.#asked = worker;
    const onSuccess = () => ([this.#worker, this.#settings] = [worker, settings]);
    return exchange(worker, this.#callbacks, { message, signal, onSuccess });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    if (serving.getStore()?.holdsUp(this.#handle)) {
      // It would wait for its own turn, and the worker would never hear of it.
      const message = "the engine is already running the script that made this call";
      return Promise.reject(errorFor({ kind: "reentry", message, stdout: "", stderr: "" }));
    }
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => undefined);
    return done;
  }

  /** `make` runs at once, and what it throws becomes a rejection. */
  async #perform(make: () => Request): Promise<EngineRun> {
    const request = make();
    while (!this.#worker || this.#worker.ended) {
      await this.#inTurn(async () => this.#worker?.ended !== false && this.#open(this.#settings, request.signal));
    }
    this.#checkOpen();
    return exchange(this.#worker, this.#callbacks, request);
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new Error("the engine or plugin is closed");
  }

  #script(type: string, source: string | Uint8Array, options: RunOptions = {}): Request {
    refuseOpaque("the options", options);
    const { name, args, stdin = "", signal, ...rest } = options;
    refuseUnknown(rest);
    const script = { source: bytesOf("source", source), name, args, stdin: bytesOf("stdin", stdin) };
    return { message: { type, handle: this.#handle, ...script }, signal };
  }
}

/** A Lua state in a child process. Globals last from call to call, until one is stopped. Calls take turns. */
export class Engine extends Hosted {
  static async create(options: EngineOptions = {}): Promise<Engine> {
    const engine = new Engine(options);
    await engine.open();
    return engine;
  }
}

/**
 * A script or an extension that is loaded once and called many times.
 *
 * A stateful one goes back to its loaded state after a breach. An isolated one starts each call from
 * that state, and its calls run in parallel.
 */
export class Plugin extends Hosted {
  /** What the first load used and printed. */
  loaded!: EngineRun;

  static async create({ source, name = "plugin", extension, lifetime, signal, ...options }: PluginOptions): Promise<Plugin> {
    if ((source === undefined) === (extension === undefined)) {
      throw new TypeError("a plugin needs either a source or an extension's directory");
    }
    const code = source === undefined ? { extension: pathOf(extension) } : { source: bytesOf("source", source), name };
    const plugin = new Plugin(options, { ...code, lifetime });
    plugin.loaded = await plugin.open(undefined, signal);
    return plugin;
  }

  /**
   * Reads the policy again, loads `source` or else the same code, and switches to it.
   *
   * If that fails, the old version keeps serving. Calls under way finish on the old one.
   */
  async reload(source?: string | Uint8Array, options: Abortable = {}): Promise<EngineRun> {
    return this.open(source === undefined ? undefined : { source: bytesOf("source", source) }, signalOf(options));
  }
}
