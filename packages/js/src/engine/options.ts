import { fileURLToPath } from "node:url";

import { refuseOpaque, refuseOpaqueModules, type HostModules, type ScriptOptions } from "../options.js";
import { booksOf, FuelAccount, type Books } from "./account.js";
import type { Message } from "./frames.js";
import type { HostFunction } from "./host-call.js";

/** One thing that a script asked of the host. It never holds file contents or variable values. */
export interface AuditRecord {
  time: Date;
  /** Such as `fs.read`. */
  operation: string;
  target: string;
  allowed: boolean;
}

export interface Abortable {
  /** Stops the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface RunOptions extends Omit<ScriptOptions, "instructionLimit">, Abortable {}

export interface EngineOptions {
  /** A preset, a path, or an object shaped like a policy file. The default is `confined`. */
  policy?: string | URL | Record<string, unknown>;
  /** Supplies `$TENANT`. With `policyDir`, the policy is that directory's `TENANT.toml`. */
  tenant?: string;
  /** The directory of tenants' policies. Its `ceiling.toml` applies. */
  policyDir?: string | URL;
  /** A policy file that the policy may not exceed. */
  ceiling?: string | URL;
  /** Supplies `$NAME` to policy files and manifests. */
  variables?: Record<string, string>;
  /** They may be async. */
  functions?: HostModules;
  /** The events that scripts may handle with `ext.on`. */
  events?: string[];
  /** Directories for `require`. */
  libraries?: (string | URL)[];
  /** Pays for every call. */
  account?: FuelAccount;
  /** Whether `null` arrives as `json.null`. */
  keepNulls?: boolean;
  /** Gets output as it is written. It may be async. If it throws, the call is stopped. */
  onOutput?: (stream: "stdout" | "stderr", text: string) => unknown;
  /** Gets each use of authority. It may be async. If it throws, the call is stopped. */
  audit?: (record: AuditRecord) => unknown;
  /** Whether to keep what `saveRecording` needs. */
  record?: boolean;
}

export interface PluginOptions extends EngineOptions, Abortable {
  /** The script. Give this or `extension`. */
  source?: string | Uint8Array;
  /** Shown in error positions. */
  name?: string;
  /** A directory with an `extension.toml`, which is negotiated under the policy. */
  extension?: string | URL;
  /** An isolated plugin starts each call from its loaded state. The default is `stateful`. */
  lifetime?: "stateful" | "isolated";
}

/** The options that stay in this process. */
export interface Callbacks extends Pick<EngineOptions, "onOutput" | "audit"> {
  functions: Map<string, HostFunction>;
  books?: Books;
}

export const pathOf = <T>(path: T | URL): T | string => (path instanceof URL ? fileURLToPath(path) : path);

export function bytesOf(name: string, text: string | Uint8Array): Uint8Array {
  if (typeof text === "string") return Buffer.from(text);
  if (text instanceof Uint8Array) return text;
  throw new TypeError(`${name} must be a string or a Uint8Array`);
}

/** A misspelt option must not pass for one that was left out. */
export function refuseUnknown(rest: object): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw new TypeError(`unknown option \`${name}\``);
}

/** Whether the last argument of `call` is meant for this side, and not for Lua. */
export function isAbortable(last: unknown): boolean {
  if (typeof last !== "object" || last === null || !("signal" in last)) return false;
  return last.signal instanceof AbortSignal || (last.signal === undefined && Object.keys(last).length === 1);
}

export function signalOf(options: Abortable): AbortSignal | undefined {
  refuseOpaque("the options", options);
  const { signal, ...rest } = options;
  refuseUnknown(rest);
  return signal;
}

type Form = [description: string, fits: (value: unknown) => boolean];

const isText = (value: unknown) => typeof value === "string";
const isPath = (value: unknown) => isText(value) || value instanceof URL;
const isRecord = (value: unknown): value is object => typeof value === "object" && value !== null && !Array.isArray(value);
const FLAG: Form = ["true or false", (value) => typeof value === "boolean"];
const CALLBACK: Form = ["a function", (value) => typeof value === "function"];

const FORMS: Record<keyof EngineOptions, Form> = {
  policy: ["a preset's name, a path, or an object shaped like a policy file", (value) => isText(value) || isRecord(value)],
  tenant: ["a string", isText],
  policyDir: ["a path", isPath],
  ceiling: ["a path", isPath],
  variables: ["an object of strings", (value) => isRecord(value) && Object.values(value).every(isText)],
  functions: ["an object of modules", isRecord],
  events: ["an array of strings", (value) => Array.isArray(value) && value.every(isText)],
  libraries: ["an array of paths", (value) => Array.isArray(value) && value.every(isPath)],
  account: ["a FuelAccount", (value) => value instanceof FuelAccount],
  keepNulls: FLAG,
  onOutput: CALLBACK,
  audit: CALLBACK,
  record: FLAG,
};

function check(options: EngineOptions): void {
  refuseOpaque("the options", options);
  for (const [name, [description, fits]] of Object.entries(FORMS)) {
    const value = options[name as keyof EngineOptions];
    if (value !== undefined && !fits(value)) throw new TypeError(`${name} must be ${description}`);
  }
  refuseOpaque("variables", options.variables);
  refuseOpaqueModules(options.functions ?? {});
  const places = new Map<unknown, string>([[pathOf(options.policy), "policy"]]);
  for (const [value, place] of places) {
    refuseOpaque(place, value);
    if (typeof value !== "object" || value === null) continue;
    for (const [key, item] of Object.entries(value)) places.set(item, `${place}.${key}`);
  }
}

/** Parts the options into the `open` message and what stays here. */
export function split(options: EngineOptions): [Message, Callbacks] {
  check(options);
  const { policy, tenant, policyDir, ceiling, variables, events, libraries, keepNulls, record, ...here } = options;
  const { functions: modules = {}, account, onOutput, audit, ...rest } = here;
  refuseUnknown(rest);
  const functions = flatten(modules);
  // A copy, so that a new worker gets the settings as they were given.
  const settings = structuredClone({
    type: "open",
    cwd: process.cwd(),
    policy: pathOf(policy),
    tenant,
    policy_dir: pathOf(policyDir),
    ceiling: pathOf(ceiling),
    variables,
    functions: [...functions.keys()],
    events,
    libraries: libraries?.map(pathOf),
    keep_nulls: keepNulls,
    output: onOutput !== undefined,
    audit: audit !== undefined,
    record,
  });
  return [settings, { functions, onOutput, audit, books: account && booksOf(account) }];
}

/** What an object inherits is kept from scripts, which would leave them nothing of this one. */
function refuseInheritedOnly(name: string, object: object, ownType: "object" | "function"): void {
  if ([Object.prototype, null].includes(Object.getPrototypeOf(object))) return;
  if (Object.values(object).some((value) => typeof value === ownType)) return;
  throw new TypeError(
    `${name} offers no functions, as scripts do not get inherited methods; ` +
      "name each in a plain object, as in `functions: { shop: { price: (item) => shop.price(item) } }`",
  );
}

function flatten(modules: HostModules): Map<string, HostFunction> {
  const functions = new Map<string, HostFunction>();
  refuseInheritedOnly("functions", modules, "object");
  for (const [module, members] of Object.entries(modules)) {
    if (typeof members !== "object" || members === null) throw new TypeError(`\`${module}\` must be an object of host functions`);
    refuseInheritedOnly(`functions.${module}`, members, "function");
    for (const [name, body] of Object.entries(members)) {
      if (typeof body !== "function") throw new TypeError(`the host function \`${module}.${name}\` is not a function`);
      functions.set(`${module}.${name}`, body.bind(members) as HostFunction);
    }
  }
  return functions;
}
