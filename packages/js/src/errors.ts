import type { Output, Usage } from "./options.js";
import type { Value } from "./values.js";

type Limit = "instructions" | "memory" | "output" | "timeout" | "fuel" | "account" | "disk";
export type ErrorKind = "syntax" | "runtime" | "denied" | "exit" | "conversion" | "sandbox" | Limit | EngineKind;
/** Only the engines of `airsl-wasm/node` have these. */
type EngineKind = "cancelled" | "config" | "policy" | "unreadable" | "recording" | "busy" | "reentry" | "deadlock" | "protocol" | "worker";

/** A failure as plain data, which can leave a worker. */
export interface Failure {
  kind: ErrorKind;
  message: string;
  traceback?: string;
  code?: number;
}

export interface Report extends Failure, Output {
  usage?: Usage;
  value?: Value;
}

const FRAME = /^\s*(.+?):(\d+): /gm;

/** A run that did not return. It carries what the script wrote before. */
export class LuaError extends Error {
  override name = "LuaError";
  readonly kind: ErrorKind;
  /** One frame a line, innermost first. */
  readonly traceback: string;
  /** Where the script was, if that is known. */
  readonly file?: string;
  readonly line?: number;
  /** The table, number or boolean that the script gave to `error`. */
  readonly value?: Value;
  readonly stdout: string;
  readonly stderr: string;
  /** Missing if the run was ended from outside. */
  readonly usage?: Usage;

  constructor(report: Report) {
    super(report.message);
    this.kind = report.kind;
    this.traceback = report.traceback ?? "";
    this.stdout = report.stdout;
    this.stderr = report.stderr;
    this.usage = report.usage;
    this.value = report.value;
    const frames = [...(report.kind === "syntax" ? report.message : this.traceback).matchAll(FRAME)];
    // `error(message, 2)` blames a caller, and the message then starts with that frame.
    const position = frames.find((frame) => report.message.startsWith(frame[0].trimStart())) ?? frames[0];
    if (position) [this.file, this.line] = [position[1], Number(position[2])];
  }
}

export class LuaSyntaxError extends LuaError {
  override name = "LuaSyntaxError";
}

export class LuaRuntimeError extends LuaError {
  override name = "LuaRuntimeError";
}

/** The script did not catch a refusal. */
export class DeniedError extends LuaError {
  override name = "DeniedError";
}

/** `kind` names the limit. */
export class LimitError extends LuaError {
  override name = "LimitError";
  declare readonly kind: Limit;
}

/** The script called `proc.exit` or `os.exit`. */
export class ExitError extends LuaError {
  override name = "ExitError";
  readonly code: number;

  constructor(report: Report) {
    super(report);
    this.code = report.code ?? 0;
  }
}

/** The script's result has no JavaScript form. */
export class ConversionError extends LuaError {
  override name = "ConversionError";
}

/** The component trapped, or its worker went away. */
export class SandboxError extends LuaError {
  override name = "SandboxError";
}

const CLASSES: Partial<Record<ErrorKind, typeof LuaError>> = {
  syntax: LuaSyntaxError,
  runtime: LuaRuntimeError,
  denied: DeniedError,
  exit: ExitError,
  conversion: ConversionError,
  sandbox: SandboxError,
  instructions: LimitError,
  memory: LimitError,
  output: LimitError,
  timeout: LimitError,
  fuel: LimitError,
  account: LimitError,
  disk: LimitError,
};

export function errorFor(report: Report): LuaError {
  return new (CLASSES[report.kind] ?? SandboxError)(report);
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
