// One request, from its first frame to its last.
import { AsyncResource } from "node:async_hooks";
import { setMaxListeners } from "node:events";

import type { Done, Message, Reply } from "./frames.js";
import { HostCall, isThenable, serving } from "./host-call.js";
import type { Callbacks } from "./options.js";
import { conclude, type EngineRun } from "./report.js";
import { newId, type Worker } from "./worker.js";

export interface Request {
  message: Message;
  value?: Uint8Array;
  signal?: AbortSignal;
  /** Called once the worker has done it, even if the caller has given it up. */
  onSuccess?: () => void;
}

export function exchange(worker: Worker, callbacks: Callbacks, request: Request): Promise<EngineRun> {
  return new Promise((resolve, reject) => new Exchange(worker, callbacks, request, resolve, reject).begin());
}

class Exchange {
  readonly #id = newId();
  /** Callbacks run in the caller's async context. */
  readonly #context = new AsyncResource("airsl-wasm");
  readonly #decoders: Partial<Record<"stdout" | "stderr", InstanceType<typeof TextDecoder>>> = {};
  #hostCall?: HostCall;
  /** Why the caller's side stopped it. It still waits for the end, so that its bill is complete. */
  #stopped?: { reason: unknown };
  /** The end of the last async callback, while there is one to wait for. They take turns. */
  #observing?: Promise<void>;
  #isDone = false;

  constructor(
    private readonly worker: Worker,
    private readonly callbacks: Callbacks,
    private readonly request: Request,
    private readonly resolve: (run: EngineRun) => void,
    private readonly reject: (reason: unknown) => void,
  ) {}

  begin(): void {
    const { message, value, signal } = this.request;
    signal?.throwIfAborted();
    if (message.type !== "save") message.parent = serving.getStore()?.parent;
    this.worker.begin(this.#id, message, value, (reply, value) => {
      this.#context.runInAsyncScope(this.#handle, this, reply, value);
    });
    if (!signal) return;
    // One signal may serve any number of calls without that being a leak.
    setMaxListeners(0, signal);
    signal.addEventListener("abort", this.#abort);
  }

  readonly #abort = (): void => {
    this.#stop(this.request.signal?.reason);
    if (this.#isDone) this.reject(this.#stopped?.reason);
  };

  #stop(reason: unknown): void {
    this.#stopped ??= { reason };
    this.worker.send(this.#id, { type: "cancel" });
  }

  #handle(reply: Reply, value: Uint8Array): void {
    const { functions, onOutput, audit } = this.callbacks;
    if (reply.type === "done") return this.#finish(reply, value);
    if (reply.type === "audit") {
      const { time_ms, operation, target, allowed } = reply;
      return this.#observe(() => audit?.({ time: new Date(time_ms), operation, target, allowed }));
    }
    if (this.#stopped) return;
    if (reply.type === "output") {
      // A character may be split between writes.
      const decoder = (this.#decoders[reply.stream] ??= new TextDecoder("utf-8", { ignoreBOM: true }));
      return this.#observe(() => onOutput?.(reply.stream, decoder.decode(reply.bytes, { stream: true })));
    }
    const body = functions.get(reply.name);
    const { type, handle } = this.request.message;
    this.#hostCall = new HostCall(this.worker, this.#id, type === "open" ? handle : undefined);
    if (body) void this.#hostCall.serve(body, value);
  }

  #observe(observer: () => unknown): void {
    try {
      const result = this.#observing ? this.#observing.then(observer) : observer();
      if (!isThenable(result)) return;
      const observing = Promise.resolve(result)
        .catch((reason) => this.#stop(reason))
        .then(() => {
          if (this.#observing === observing) this.#observing = undefined;
        });
      this.#observing = observing;
    } catch (reason) {
      this.#stop(reason);
    }
  }

  #finish(done: Done, value: Uint8Array): void {
    this.#isDone = true;
    this.#hostCall?.abandon();
    if (done.usage) this.callbacks.books?.bill(done.usage.fuel);
    if (!done.error) this.request.onSuccess?.();
    if (this.#observing && !this.request.signal?.aborted) void this.#observing.then(() => this.#settle(done, value));
    else this.#settle(done, value);
  }

  #settle(done: Done, value: Uint8Array): void {
    this.request.signal?.removeEventListener("abort", this.#abort);
    if (this.#stopped) return this.reject(this.#stopped.reason);
    try {
      this.resolve(conclude(done, value));
    } catch (error) {
      this.reject(error);
    }
  }
}
