import { startWorker } from "#platform";

import type { Failure } from "./errors.js";
import { complete, type Options, type Run } from "./options.js";
import type { Thread } from "./platform.js";
import { Ring } from "./ring.js";
import { Capture, conclude, Requests, type Task } from "./task.js";
import type { Stream } from "./wasi.js";
import type { Order, Reply, SetUp } from "./worker.js";

export interface WorkerOptions extends Omit<Options, "functions"> {
  /** Milliseconds for one run, or `null` for no limit. The default is 10,000. */
  timeout?: number | null;
  /** A module that the worker imports. Each of its exports is an object of host functions. */
  functionsUrl?: string | URL;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A `Sandbox` in a worker, which a timeout or `close` can end whatever it is doing. Runs take turns. */
export class WorkerSandbox extends Requests<Promise<Run>> {
  #thread?: Thread;
  #rings: [Stream, Ring][] = [];
  #listener?: (reply: Reply) => void;
  #queue: Promise<unknown> = Promise.resolve();
  #closed = false;

  static async create({ timeout = 10_000, functionsUrl, ...options }: WorkerOptions = {}): Promise<WorkerSandbox> {
    if (timeout !== null && !(timeout > 0 && timeout <= LONGEST_TIMER_MS)) {
      throw new RangeError(`timeout must be above 0 and at most ${LONGEST_TIMER_MS} milliseconds, or null`);
    }
    if ("functions" in options) throw new TypeError("functions cannot be sent to a worker; give `functionsUrl`");
    const sandbox = new WorkerSandbox({ options: complete(options), functionsUrl: functionsUrl?.toString() }, timeout);
    await sandbox.#start();
    return sandbox;
  }

  private constructor(
    private readonly setUp: SetUp,
    private readonly timeout: number | null,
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
    const [rings, capture] = [this.#rings, new Capture()];
    const readRings = () => rings.forEach(([stream, ring]) => capture.write(stream, ring.read()));
    const last = await new Promise<Reply>((resolve) => {
      this.#listener = (reply) => {
        readRings();
        if ("output" in reply) capture.add(reply.output);
        else if (!("full" in reply)) resolve(reply);
      };
      this.#thread?.send(order);
    });
    if ("refused" in last) throw new Error(last.refused);
    return "ended" in last ? conclude(last.ended, capture.finish()) : undefined;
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
