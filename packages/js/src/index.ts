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
} from "./errors.js";
export {
  presets,
  type Directory,
  type Feature,
  type HostModules,
  type Language,
  type Options,
  type Output,
  type Run,
  type ScriptOptions,
  type Usage,
} from "./options.js";
export { Sandbox } from "./sandbox.js";
export type { Value } from "./values.js";
export { WorkerSandbox, type WorkerOptions } from "./worker-sandbox.js";
