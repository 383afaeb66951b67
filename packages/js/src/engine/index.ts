// `airsl-wasm/node`: the native engine, in a child process.
export {
  ConversionError,
  DeniedError,
  ExitError,
  LimitError,
  LuaError,
  LuaRuntimeError,
  LuaSyntaxError,
  SandboxError,
  type ErrorKind,
} from "../errors.js";
export type { HostModules } from "../options.js";
export type { Value } from "../values.js";
export { FuelAccount } from "./account.js";
export { callSignal, charge } from "./host-call.js";
export { Engine, Plugin } from "./hosted.js";
export type { Abortable, AuditRecord, EngineOptions, PluginOptions, RunOptions } from "./options.js";
export { ConfigError, PolicyError, WorkerError, type EngineRun, type EngineUsage } from "./report.js";
