// The child process, and the requests that it has not yet answered.
import { spawn, type ChildProcess } from "node:child_process";
import type { Socket } from "node:net";

import { messageOf } from "../errors.js";
import { cannotStart, findBinary } from "./binary.js";
import { encodeFrame, FrameReader, type Message, type Reply } from "./frames.js";

const PROTOCOL = 1;
export const NO_REQUEST = 0;

export type Listener = (reply: Reply, value: Uint8Array) => void;

let lastId = NO_REQUEST;
let current: Worker | undefined;

/** Numbers requests and handles. None is used twice, whichever worker it goes to. */
export const newId = (): number => ++lastId;

/** Closes the handle of an owner that was collected. */
export const handles = new FinalizationRegistry<number>((handle) => current?.send(NO_REQUEST, { type: "close", handle }));

export class Worker {
  ended = false;
  readonly #process: ChildProcess;
  readonly #listeners = new Map<number, Listener>();

  /** The thread's one worker, which is started when there is none. */
  static current(): Worker {
    if (!current || current.ended) current = new Worker();
    return current;
  }

  private constructor() {
    const binary = findBinary();
    // Detached, because Ctrl-C is for the caller, which may want its calls to finish.
    const child = spawn(binary, ["worker", "--protocol", String(PROTOCOL)], {
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
    });
    this.#process = child;
    child.on("error", (cause) => this.#end(cannotStart(binary, cause)));
    child.on("exit", () => (this.ended = true));
    child.on("close", (code, signal) => {
      this.#end(`the worker (\`${binary}\`) ${signal ? `was killed by ${signal}` : `exited with code ${code}`}`);
    });
    // The streams are missing if the process has no descriptors left. `close` says why a write failed.
    child.stdin?.on("error", () => (this.ended = true));
    (child.stdin as Socket | undefined)?.unref();
    const reader = new FrameReader((id, reply, value) => this.#deliver(id, reply, value));
    child.stdout?.on("data", (chunk: Buffer) => {
      try {
        reader.push(chunk);
      } catch (cause) {
        this.#end(`cannot read the replies of \`${binary}\`: ${messageOf(cause)}`);
      }
    });
    this.#keepAlive(false);
  }

  /** Sends a request. Its frames go to `listener`, which must not throw. */
  begin(id: number, message: Message, value: Uint8Array | undefined, listener: Listener): void {
    this.send(id, message, value);
    this.#listeners.set(id, listener);
    if (this.#listeners.size === 1) this.#keepAlive(true);
  }

  /** Sends a frame that gets no reply, if the worker is still there. */
  send(id: number, message: Message, value?: Uint8Array): void {
    if (this.ended) return;
    for (const piece of encodeFrame(id, message, value)) this.#process.stdin?.write(piece);
  }

  #deliver(id: number, reply: Reply, value: Uint8Array): void {
    const listener = this.#listeners.get(id);
    if (reply.type === "done" && this.#listeners.delete(id) && this.#listeners.size === 0) this.#keepAlive(false);
    listener?.(reply, value);
  }

  /** Only a request under way keeps Node running. */
  #keepAlive(keep: boolean): void {
    const method = keep ? "ref" : "unref";
    this.#process[method]();
    (this.#process.stdout as Socket | undefined)?.[method]();
  }

  #end(message: string): void {
    this.ended = true;
    this.#process.stdin?.destroy();
    this.#process.stdout?.destroy();
    const lost: Reply = { type: "done", error: { kind: "worker", message } };
    for (const id of this.#listeners.keys()) this.#deliver(id, lost, new Uint8Array());
  }
}
