// The call that a host function is serving.
import { AsyncLocalStorage } from "node:async_hooks";

import { messageOf } from "../errors.js";
import { pack, unpack } from "../values.js";
import { checkFuel } from "./account.js";
import type { Worker } from "./worker.js";

export type HostFunction = (...args: unknown[]) => unknown;

export const serving = new AsyncLocalStorage<HostCall>();

export class HostCall {
  #controller?: AbortController;
  #isAnswered = false;

  constructor(
    readonly worker: Worker,
    readonly request: number,
  ) {}

  /** Made when it is first wanted, since most functions never ask. */
  get controller(): AbortController {
    return (this.#controller ??= new AbortController());
  }

  /** Runs the function, and gives Lua its result, or an error if it throws or rejects. */
  async serve(body: HostFunction, args: Uint8Array): Promise<void> {
    try {
      const result = await serving.run(this, body, ...(unpack(args) as unknown[]));
      this.worker.send(this.request, { type: "return" }, pack(result));
    } catch (thrown) {
      this.worker.send(this.request, { type: "raise", message: describe(thrown) });
    }
    this.#isAnswered = true;
  }

  abandon(): void {
    if (!this.#isAnswered) this.controller.abort();
  }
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
