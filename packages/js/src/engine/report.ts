// From a request's last frame to a run or an error.
import { errorFor, LuaError, messageOf, type ErrorKind, type Report } from "../errors.js";
import type { Run, Usage } from "../options.js";
import { raisedValue } from "../task.js";
import { unpack, unpackFirst, type Value } from "../values.js";
import type { Done, Fault, WireUsage } from "./frames.js";

/** All that `airsl-wasm run --report` writes. */
export interface EngineUsage extends Usage {
  /** `ok`, `error`, `cancelled`, or the limit that was reached. */
  outcome: string;
  /** All the work, host calls included. It is the figure to bill on. */
  fuel: number;
  wallMs: number;
  outputBytes: number;
  diskBytes: number;
  hostCalls: number;
  /** `null` is no limit. */
  limits: Record<"memory" | "instructions" | "fuel" | "timeoutMs" | "output" | "disk", number | null>;
}

/** A setting, an extension or a recording's path was refused. */
export class ConfigError extends LuaError {
  override name = "ConfigError";
}

/** A policy or a manifest is invalid, or exceeds its ceiling. */
export class PolicyError extends ConfigError {
  override name = "PolicyError";
}

/** The worker could not be started, or died. The next call starts another. */
export class WorkerError extends LuaError {
  override name = "WorkerError";
}

const CLASSES: Partial<Record<ErrorKind, typeof LuaError>> = {
  config: ConfigError,
  protocol: ConfigError,
  recording: ConfigError,
  unreadable: ConfigError,
  policy: PolicyError,
  worker: WorkerError,
};

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
const textOf = (bytes?: Uint8Array) => (bytes ? utf8.decode(bytes) : "");

export class EngineRun implements Run {
  readonly value: Value;
  readonly stdout: string;
  readonly stderr: string;
  readonly usage: EngineUsage;
  /** Text in their place says why those after the first are not data. */
  readonly #values: Value[] | string;

  constructor(done: Done, values: Value[]) {
    this.value = values[0] ?? null;
    this.stdout = textOf(done.stdout);
    this.stderr = textOf(done.stderr);
    this.usage = usageOf(done.usage ?? NOTHING_USED);
    this.#values = done.values_error ?? values;
  }

  get values(): Value[] {
    if (typeof this.#values !== "string") return this.#values;
    const { stdout, stderr, usage } = this;
    throw errorFor({ kind: "conversion", message: this.#values, stdout, stderr, usage });
  }
}

const NOTHING_USED: WireUsage = {
  outcome: "ok",
  fuel: 0,
  instructions: 0,
  peak_memory_bytes: 0,
  wall_ms: 0,
  output_bytes: 0,
  disk_bytes: 0,
  host_calls: 0,
  limits: { memory: null, instructions: null, fuel: null, timeout_ms: null, output: null, disk: null },
};

function usageOf(usage: WireUsage): EngineUsage {
  const { memory, instructions, fuel, timeout_ms, output, disk } = usage.limits;
  return {
    outcome: usage.outcome,
    fuel: usage.fuel,
    instructions: usage.instructions,
    peakMemory: usage.peak_memory_bytes,
    wallMs: usage.wall_ms,
    outputBytes: usage.output_bytes,
    diskBytes: usage.disk_bytes,
    hostCalls: usage.host_calls,
    limits: { memory, instructions, fuel, timeoutMs: timeout_ms, output, disk },
  };
}

export function conclude(done: Done, value: Uint8Array): EngineRun {
  if (done.error) throw errorOf(done, done.error, raisedValue(value));
  try {
    return new EngineRun(done, value.length ? (unpack(value) as Value[]) : []);
  } catch (cause) {
    return new EngineRun({ ...done, values_error: `cannot convert the results: ${messageOf(cause)}` }, [firstResult(done, value)]);
  }
}

function firstResult(done: Done, results: Uint8Array): Value {
  try {
    return unpackFirst(results);
  } catch (cause) {
    throw errorOf(done, { kind: "conversion", message: `cannot convert the result: ${messageOf(cause)}` });
  }
}

function errorOf(done: Done, fault: Fault, value?: Value): LuaError {
  const [stdout, stderr] = [textOf(done.stdout), textOf(done.stderr)];
  const report: Report = { ...fault, value, stdout, stderr, usage: done.usage && usageOf(done.usage) };
  const Class = CLASSES[fault.kind];
  return Object.assign(Class ? new Class(report) : errorFor(report), { file: fault.file, line: fault.line });
}
