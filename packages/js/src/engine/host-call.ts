// The call that a host function is serving.
import { AsyncLocalStorage } from "node:async_hooks";

import { messageOf } from "../errors.js";
import { abandonPromises } from "../host-functions.js";
import { pack, unpack } from "../values.js";
import { checkFuel } from "./account.js";
import type { Worker } from "./worker.js";

export type HostFunction = (...args: unknown[]) => unknown;

const PROMISE_INSIDE = "the result holds a promise, which has no Lua form; await it first";

export const serving = new AsyncLocalStorage<HostCall>();

export class HostCall {
  #controller?: AbortController;
  #isAnswered = false;
  /** The host call that made the request, if one did. */
  readonly #outer = serving.getStore();

  constructor(
    readonly worker: Worker,
    readonly request: number,
    /** The handle that the request opens, if it is an `open`. */
    private readonly opens: unknown,
  ) {}

  /** Whether an opening of that handle is waiting for the function, through any number of engines. */
  holdsUp(handle: number): boolean {
    return !this.#isAnswered && (this.opens === handle || (this.#outer?.holdsUp(handle) ?? false));
  }

  /** The request that is waiting for the function. What the function leaves running has none. */
  get parent(): number | undefined {
    return this.#isAnswered ? undefined : this.request;
  }

  /** Made when it is first wanted, since most functions never ask. */
  get controller(): AbortController {
    return (this.#controller ??= new AbortController());
  }

  /** Runs the function, and gives Lua its result, or an error if it throws or rejects. */
  async serve(body: HostFunction, args: Uint8Array): Promise<void> {
    let result: unknown;
    try {
      const returned = serving.run(this, body, ...(unpack(args) as unknown[]));
      // A plain result is answered at once, before anything that the function scheduled can run.
      result = isThenable(returned) ? await returned : returned;
      this.worker.send(this.request, { type: "return" }, pack(result));
    } catch (thrown) {
      const message = abandonPromises(result) ? PROMISE_INSIDE : describe(thrown);
      this.worker.send(this.request, { type: "raise", message });
    }
    this.#isAnswered = true;
  }

  abandon(): void {
    if (this.#isAnswered) return;
    this.#isAnswered = true;
    this.controller.abort();
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";
}

/** Anything can be thrown, and not everything can be made text. */
function describe(thrown: unknown): string {
  try {
    return Buffer.from(messageOf(thrown)).toString();
  } catch {
    return "the host function failed";
  }
}

function served(caller: string): HostCall {
  const call = serving.getStore();
  if (!call) throw new Error(`${caller}() works only inside a host function of an engine or a plugin`);
  return call;
}

/**
 * In a host function, bills the call for work done on its behalf.
 *
 * If that is more than the call has left, the script is stopped.
 */
export function charge(fuel: number): void {
  checkFuel(fuel);
  const { worker, request } = served("charge");
  worker.send(request, { type: "charge", fuel });
}

/** In a host function, a signal that aborts if the call ends before the function has answered. */
export function callSignal(): AbortSignal {
  return served("callSignal").controller.signal;
}
