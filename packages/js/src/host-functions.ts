// The embedder's functions, as the component's `embedder.call`.
import { messageOf } from "./errors.js";
import type { HostModules } from "./options.js";
import { pack, unpack } from "./values.js";

export class HostFunctions {
  readonly #bodies: Map<string, (...args: never[]) => unknown>;

  constructor(modules: HostModules) {
    this.#bodies = new Map(
      Object.entries(modules).flatMap(([module, members]) =>
        Object.entries(members).map(([name, body]) => [`${module}.${name}`, body.bind(members)] as const),
      ),
    );
  }

  /** Each as `module.function`. */
  get names(): string[] {
    return [...this.#bodies.keys()];
  }

  readonly call = (name: string, args: Uint8Array): Uint8Array => {
    let answer: unknown;
    try {
      const body = this.#bodies.get(name);
      if (!body) throw new Error("there is no such function");
      answer = body(...(unpack(args) as never[]));
      return pack(answer);
    } catch (cause) {
      // A thrown string is the error case of a WIT result; an `Error` would be a trap.
      throw abandonPromises(answer) ? "a sandbox cannot wait for a promise; its host functions must be synchronous" : messageOf(cause);
    }
  };
}

/** Tells whether there are promises in `answer`. One that rejected unheard would end a Node process. */
export function abandonPromises(answer: unknown): boolean {
  let found = false;
  const reached = new Set([answer]);
  for (const value of reached) {
    if (value instanceof Promise) {
      found = true;
      value.catch(() => undefined);
    } else if (value instanceof Map || value instanceof Set) {
      for (const item of value.values()) reached.add(item);
    } else if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value)) {
      // Through descriptors, so that no getter runs again.
      for (const property of Object.values(Object.getOwnPropertyDescriptors(value))) reached.add(property.value);
    }
  }
  return found;
}
