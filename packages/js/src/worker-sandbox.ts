import { startWorker } from "#platform";

import type { Failure } from "./errors.js";
import { complete, type Options, type Output, type Run, type Usage } from "./options.js";
import type { Thread } from "./platform.js";
import { Ring } from "./ring.js";
import { Capture, conclude, Requests, type Task } from "./task.js";
import type { Stream } from "./wasi.js";
import type { Answer, News, Order, Reply, SetUp } from "./worker.js";

export interface WorkerOptions extends Omit<Options, "functions"> {
  /** Milliseconds for one run, or `null` for no limit. The default is 10,000. */
  timeout?: number | null;
  /** A module that the worker imports. Each of its exports is an object of host functions. */
  functionsUrl?: string | URL;
  /** Makes `create` give up, and reject with the signal's reason. It has no effect after that. */
  signal?: AbortSignal;
  /** Told how many of the interpreter's bytes have arrived, whenever a worker starts. */
  onDownload?: (loaded: number, total: number) => void;
  /** Given output as it is written. The run's result still has all of it. */
  onOutput?: (stream: "stdout" | "stderr", text: string) => void;
  /** Told what a run has used so far. A busy worker can say so only when its script writes. */
  onUsage?: (usage: Usage) => void;
}

type Callbacks = Pick<WorkerOptions, "onDownload" | "onOutput" | "onUsage">;

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const RING_POLL_MS = 50;

/** A `Sandbox` in a worker, which a timeout or `close` can end whatever it is doing. Runs take turns. */
export class WorkerSandbox extends Requests<Promise<Run>> {
  #thread?: Thread;
  #rings: [Stream, Ring][] = [];
  #listener?: (reply: Reply) => void;
  #queue: Promise<unknown> = Promise.resolve();
  #closed = false;

  static async create(given: WorkerOptions = {}): Promise<WorkerSandbox> {
    const { timeout = 10_000, functionsUrl, signal, onDownload, onOutput, onUsage, ...options } = given;
    if (timeout !== null && !(timeout > 0 && timeout <= LONGEST_TIMER_MS)) {
      throw new RangeError(`timeout must be above 0 and at most ${LONGEST_TIMER_MS} milliseconds, or null`);
    }
    if ("functions" in options) throw new TypeError("functions cannot be sent to a worker; give `functionsUrl`");
    const callbacks = { onDownload, onOutput, onUsage };
    for (const [name, callback] of Object.entries(callbacks)) {
      if (callback !== undefined && typeof callback !== "function") throw new TypeError(`${name} must be a function`);
    }
    const setUp = { options: complete(options), functionsUrl: functionsUrl?.toString(), isWatched: !!(onOutput ?? onUsage) };
    const sandbox = new WorkerSandbox(setUp, timeout, callbacks);
    const giveUp = () => sandbox.close();
    signal?.throwIfAborted();
    signal?.addEventListener("abort", giveUp);
    try {
      await sandbox.#start();
    } finally {
      signal?.removeEventListener("abort", giveUp);
      signal?.throwIfAborted();
    }
    return sandbox;
  }

  private constructor(
    private readonly setUp: SetUp,
    private readonly timeout: number | null,
    private readonly callbacks: Callbacks,
  ) {
    super();
  }

  /** Ends the worker, and with it any run. In Node, an open sandbox keeps the process alive. */
  close(): void {
    this.#closed = true;
    this.#stop({ kind: "sandbox", message: "the sandbox was closed" });
  }

  protected perform(task: Task): Promise<Run> {
    const run = this.#queue.then(() => this.#run(task));
    this.#queue = run.catch(() => undefined);
    return run;
  }

  async #start(): Promise<void> {
    // A worker that was told to end may still be heard from.
    const thread: Thread = startWorker(
      (reply: Reply) => this.#thread === thread && this.#listener?.(reply),
      (reason) => this.#thread === thread && this.#stop({ kind: "sandbox", message: `the sandbox failed: ${reason}` }),
    );
    this.#thread = thread;
    // Each worker gets its own, as one that was told to end may still write.
    const [stdout, stderr] = [Ring.allocate(), Ring.allocate()];
    const memory = stdout && stderr && { stdout, stderr };
    this.#rings = Object.entries(memory ?? {}).map(([stream, shared]) => [stream as Stream, new Ring(shared)]);
    await this.#ask({ ...this.setUp, memory }).catch((cause) => {
      this.#terminate();
      throw cause;
    });
  }

  async #run(task: Task): Promise<Run> {
    if (!this.#thread && !this.#closed) await this.#start();
    if (this.#closed) throw new Error("the sandbox is closed");
    const message = `the script exceeded its time limit of ${this.timeout} ms`;
    const timer = this.timeout === null ? undefined : setTimeout(() => this.#stop({ kind: "timeout", message }), this.timeout);
    try {
      return (await this.#ask({ task })) as Run;
    } finally {
      clearTimeout(timer);
    }
  }

  async #ask(order: Order): Promise<Run | undefined> {
    const [rings, decoder, capture] = [this.#rings, new Capture(), new Capture()];
    const { onDownload, onOutput, onUsage } = this.callbacks;
    const pass = (output: Output) => {
      capture.add(output);
      for (const stream of ["stdout", "stderr"] as const) if (output[stream] !== "") onOutput?.(stream, output[stream]);
    };
    const hear = ({ output, usage, download }: News) => {
      for (const [stream, ring] of rings) decoder.write(stream, ring.read());
      pass(output ?? decoder.take());
      if (usage) onUsage?.(usage);
      if (download) onDownload?.(...download);
    };
    const poll = onOutput && rings.length > 0 ? setInterval(() => this.#listener?.({ news: {} }), RING_POLL_MS) : undefined;
    const last = await new Promise<Answer>((resolve, reject) => {
      this.#listener = (reply) => {
        try {
          if ("news" in reply) return hear(reply.news);
          this.#listener = undefined;
          hear({});
          pass(decoder.finish());
          resolve(reply);
        } catch (thrownByCallback) {
          this.#listener = undefined;
          this.#terminate();
          reject(thrownByCallback);
        }
      };
      this.#thread?.send(order);
    }).finally(() => clearInterval(poll));
    if ("refused" in last) throw new Error(last.refused);
    return "ended" in last ? conclude(last.ended, capture.take()) : undefined;
  }

  #stop(failure: Failure): void {
    this.#terminate();
    this.#listener?.({ ended: { failure } });
  }

  #terminate(): void {
    this.#thread?.terminate();
    this.#thread = undefined;
  }
}
