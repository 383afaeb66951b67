import type { Value } from "./values.js";

export type Language = "minimal" | "restricted" | "full";

const features = ["debug", "search_path", "standalone", "lfs", "cjson"] as const;

/** A part of standard Lua. With `debug` a script can lift the instruction and memory limits. */
export type Feature = (typeof features)[number];

/**
 * Functions for scripts, by module: `{ shop: { price } }` gives `airsstack.shop.price`.
 *
 * Only a module's own properties count, so scripts do not get the methods of its class.
 */
export type HostModules = Record<string, Record<string, (...args: never[]) => unknown>>;

export interface Directory {
  /** On this machine. */
  path: string;
  /** Where scripts find it. The default is its absolute path. */
  at?: string;
  writable?: boolean;
}

/** What is left out comes from `presets.confined`. A limit of `null` is no limit. */
export interface Options {
  language?: Language;
  features?: readonly Feature[];
  /** Bytes of Lua heap. */
  memoryLimit?: number | null;
  /** Lua instructions in one run. */
  instructionLimit?: number | null;
  /** Bytes of stdout and stderr in one run. The default is 16 MiB. */
  outputLimit?: number | null;
  functions?: HostModules;
  /** Whether `null` arrives in Lua as `json.null`, and not nil, so that an object keeps such keys. */
  keepNulls?: boolean;
  /** All the variables that scripts see. */
  env?: Record<string, string>;
  /** For `fs`, `io` and `require`, which searches them in order. Only in Node. */
  directories?: Directory[];
}

export interface ScriptOptions {
  /** Shown in error positions. */
  name?: string;
  args?: string[];
  stdin?: string | Uint8Array;
  /** For this run, in place of the sandbox's. */
  instructionLimit?: number | null;
}

export interface Usage {
  instructions: number;
  /** The largest size of the Lua heap, in bytes. */
  peakMemory: number;
}

export interface Output {
  stdout: string;
  stderr: string;
}

export interface Run extends Output {
  /** The first result. */
  value: Value;
  /** Every result. Reading it throws a `ConversionError` if one after the first has no JavaScript form. */
  readonly values: Value[];
  usage: Usage;
}

export const presets = {
  pure: { language: "minimal", memoryLimit: 16 << 20, instructionLimit: 10_000_000 },
  confined: { language: "restricted", memoryLimit: 64 << 20, instructionLimit: 100_000_000 },
  standard: { language: "full", features, memoryLimit: 64 << 20, instructionLimit: 100_000_000 },
  trusted: { language: "full", memoryLimit: null, instructionLimit: null },
} as const satisfies Record<string, Options>;

/** A `Map`, a `Set` or a promise has no keys of its own, and would pass for an empty object. */
export function refuseOpaque(name: string, value: unknown): void {
  if (typeof value !== "object" || value === null) return;
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (!["Object", "Array", "Module"].includes(kind)) throw new TypeError(`${name} cannot be a ${kind}; use plain objects and arrays`);
}

export function refuseOpaqueModules(modules: HostModules): void {
  refuseOpaque("functions", modules);
  for (const [name, members] of Object.entries(modules)) refuseOpaque(`functions.${name}`, members);
}

export function checkLimit(name: string, value: unknown): void {
  if (value !== null && !(Number.isSafeInteger(value) && (value as number) > 0)) {
    throw new RangeError(`${name} must be a whole number above 0, or null`);
  }
}

/** Fills in the defaults. A misspelt or malformed limit must not pass for no limit. */
export function complete(options: Options): Required<Options> {
  const defaults = {
    ...presets.confined,
    features: [],
    outputLimit: 16 << 20,
    functions: {},
    keepNulls: false,
    env: {},
    directories: [],
  };
  refuseOpaque("the options", options);
  refuseOpaque("env", options.env);
  refuseOpaqueModules(options.functions ?? {});
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (!Object.hasOwn(defaults, name)) {
      throw new TypeError(`unknown option \`${name}\`; the options are ${Object.keys(defaults).join(", ")}`);
    }
    if (name === "features" && !(Array.isArray(value) && value.every((feature) => features.includes(feature)))) {
      throw new TypeError(`features must be a list of ${features.join(", ")}`);
    }
    if (name.endsWith("Limit")) checkLimit(name, value);
  }
  return { ...defaults, ...Object.fromEntries(given) };
}
