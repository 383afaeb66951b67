// One Lua state, started afresh after a run that ends it.
import { compile, filesystem } from "#platform";

import { coreBytes, cores } from "../generated/cores.js";
import type { Report } from "../generated/interfaces/airsl-wasm-extended.js";
import type { Request } from "../generated/interfaces/airsl-wasm-sandbox.js";
import { instantiate, type ImportObject, type Root } from "../generated/lua.js";
import { messageOf, type Failure } from "./errors.js";
import { HostFunctions } from "./host-functions.js";
import { complete, type Options, type Usage } from "./options.js";
import type { Filesystem } from "./platform.js";
import { PostMortem } from "./post-mortem.js";
import type { Ended, Task } from "./task.js";
import { wasi, type Context } from "./wasi.js";

type Modules = Record<string, WebAssembly.Module>;

export type OnDownload = (loaded: number, total: number) => void;

let compiled: Modules | undefined;

async function compileCores(onDownload?: OnDownload): Promise<Modules> {
  let loaded = 0;
  const onBytes = (count: number) => {
    loaded += count;
    onDownload?.(loaded, coreBytes);
  };
  const entries = Object.entries(cores).map(async ([name, url]) => [name, await compile(url, onBytes)]);
  return Object.fromEntries(await Promise.all(entries));
}

const wide = (limit: number | null) => (limit === null ? undefined : BigInt(limit));

interface Running {
  stdin: Uint8Array;
  write: Context["write"];
  written: number;
  /** Why the host is ending the run. */
  stop?: Ended;
}

export class State {
  #guest?: Root["extended"];
  #postMortem?: PostMortem;
  #running?: Running;

  static async create(options: Options, onDownload?: OnDownload): Promise<State> {
    const settings = complete(options);
    const state = new State(settings, (compiled ??= await compileCores(onDownload)), await filesystem(settings.directories));
    state.#guest = state.#start();
    return state;
  }

  private constructor(
    private readonly options: Required<Options>,
    private readonly modules: Modules,
    private readonly filesystem: Filesystem,
  ) {}

  run({ request, stdin, instructionLimit = this.options.instructionLimit }: Task, write: Context["write"]): Ended {
    if (this.#running) throw new Error("the sandbox is already running the script that made this call");
    const guest = this.#guest ?? this.#start();
    const running: Running = { stdin, write, written: 0 };
    [this.#guest, this.#running] = [undefined, running];
    try {
      const report = guest.run(this.#withRequire(request), wide(instructionLimit));
      if (!["out-of-instructions", "exited"].includes(report.outcome.ending.tag)) this.#guest = guest;
      return this.#describe(report, instructionLimit);
    } catch (trap) {
      return running.stop ?? { failure: { kind: "sandbox", message: `the sandbox failed: ${messageOf(trap)}` } };
    } finally {
      this.#running = undefined;
    }
  }

  /** For use during a run. */
  usageSoFar(): Usage | undefined {
    return this.#postMortem?.usage();
  }

  #start(): Root["extended"] {
    const { language, memoryLimit, instructionLimit, env, features, keepNulls } = this.options;
    const functions = new HostFunctions(this.options.functions);
    const imports = { ...wasi(this.#context()), "airsl:wasm/embedder": { call: functions.call } };
    const core = (name: string) => this.modules[name] as WebAssembly.Module;
    const { extended } = instantiate(core, imports as unknown as ImportObject, (module, coreImports) => {
      const instance = new WebAssembly.Instance(module, coreImports);
      this.#postMortem = PostMortem.of(instance) ?? this.#postMortem;
      return instance;
    });
    const roots = this.filesystem.preopens.getDirectories().map(([, at]) => at);
    const write = roots.filter((_, index) => this.options.directories[index]?.writable);
    const settings = {
      language,
      rootTable: "airsstack",
      memoryLimit: wide(memoryLimit),
      instructionLimit: wide(instructionLimit),
      grants: { read: roots, write, env: Object.keys(env), run: [], unrestricted: false },
      events: [],
      functions: functions.names,
      profile: false,
    };
    const options = features.map((feature) => feature.replace("_", "-"));
    extended.configure(settings, keepNulls ? [...options, "keep-nulls"] : options);
    return extended;
  }

  #context(): Context {
    const running = () => this.#running as Running;
    const stop = (failure: Failure): never => {
      running().stop = { failure, usage: this.usageSoFar() };
      throw new Error(failure.message);
    };
    return {
      env: this.options.env,
      filesystem: this.filesystem,
      read: (most) => {
        const { stdin } = running();
        running().stdin = stdin.subarray(most);
        return stdin.subarray(0, most);
      },
      write: (stream, bytes) => {
        const limit = this.options.outputLimit ?? Infinity;
        running().write(stream, bytes.subarray(0, limit - running().written));
        running().written += bytes.length;
        if (running().written > limit) {
          const message = `the script exceeded its output limit of ${limit} bytes`;
          stop({ kind: "output", message, traceback: this.#postMortem?.traceback() });
        }
      },
      exit: () => stop(this.#outOfMemory()),
    };
  }

  #withRequire(request: Request): Request {
    if (request.tag !== "eval" && request.tag !== "execute" && request.tag !== "load") return request;
    const canRequire = this.options.language !== "minimal" && this.options.directories.length > 0;
    return { tag: request.tag, val: { ...request.val, canRequire } };
  }

  #outOfMemory(traceback?: string): Failure {
    const message = `the script exceeded its memory limit of ${this.options.memoryLimit ?? 2 ** 32} bytes`;
    return { kind: "memory", message, traceback };
  }

  #describe({ outcome, resultCount, furtherResults, raised }: Report, instructionLimit: number | null): Ended {
    const { ending, instructions, peakMemory } = outcome;
    const usage = { instructions: Number(instructions), peakMemory: Number(peakMemory) };
    const failed = (failure: Failure) => ({ failure, raised, usage });
    switch (ending.tag) {
      case "returned":
        return { answer: ending.val, resultCount, furtherResults: furtherResults.val, usage };
      case "syntax-error":
        return failed({ kind: "syntax", ...ending.val });
      case "runtime-error":
        return failed({ kind: "runtime", ...ending.val });
      case "denied":
        return failed({ kind: "denied", ...ending.val });
      case "out-of-memory":
        return failed(this.#outOfMemory(ending.val));
      case "out-of-instructions": {
        const message = `the script exceeded its instruction limit of ${instructionLimit}`;
        return failed({ kind: "instructions", message, traceback: ending.val });
      }
      case "exited":
        return failed({ kind: "exit", message: `the script exited with code ${ending.val}`, code: ending.val });
    }
  }
}
