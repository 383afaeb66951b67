// One run of a script, in a worker of its own.
import { LuaError, WorkerSandbox, type ErrorKind, type Usage, type WorkerOptions } from "airsl-wasm";

import driver from "./driver.lua?raw";

const SCRIPT_NAME = "playground.lua";
const DRIVER_NAME = "(playground)";
/** What the driver does before and after the script is not held to the script's limit. */
const DRIVER_INSTRUCTIONS = 100_000_000;

export interface Fault {
  kind?: ErrorKind;
  message: string;
  traceback: string;
  line?: number;
}

/** `usage` is missing if the worker was ended before it could tell. */
export type Ending = ({ returned: string } | { fault: Fault }) & { usage?: Usage };

export interface RunOptions extends WorkerOptions {
  signal: AbortSignal;
  onStart(): void;
  /** The script has returned, and its results are being written out. */
  onReturn(): void;
}

export async function run(source: string, { onStart, onReturn, ...options }: RunOptions): Promise<Ending> {
  let sandbox: WorkerSandbox | undefined;
  const close = () => sandbox?.close();
  options.signal.addEventListener("abort", close);
  try {
    sandbox = await WorkerSandbox.create(options);
    await prepare(sandbox, source);
    onStart();
    const { usage } = await sandbox.call("(run)");
    onReturn();
    return { returned: await results(sandbox, options.signal), usage };
  } catch (error) {
    return { fault: faultOf(error), usage: error instanceof LuaError ? error.usage : undefined };
  } finally {
    close();
  }
}

/** Makes the script a function for the driver to call, since most presets have no `load`. No line moves. */
async function prepare(sandbox: WorkerSandbox, source: string): Promise<void> {
  const body = source.replace(/^\uFEFF/, "").replace(/^#/, "--#");
  const execute = (name: string, text: string) => sandbox.execute(text, { name, instructionLimit: DRIVER_INSTRUCTIONS });
  // It is compiled alone first, so that a missing or a stray `end` is reported as it would be in a file.
  await execute(SCRIPT_NAME, `do return end ${body}`);
  await execute(DRIVER_NAME, driver);
  await execute(SCRIPT_NAME, `_ENV["(script)"] = function(...) ${body}\nend`);
}

async function results(sandbox: WorkerSandbox, signal: AbortSignal): Promise<string> {
  try {
    const shown = await sandbox.eval('return _ENV["(show)"]()', { name: DRIVER_NAME, instructionLimit: DRIVER_INSTRUCTIONS });
    return String(shown.value);
  } catch (error) {
    // Stop can come here too, as a `__tostring` is the script's own code.
    if (signal.aborted) throw error;
    return `The results cannot be shown: ${faultOf(error).message}`;
  }
}

/** Describes an error as if the script had been the main chunk. */
function faultOf(error: unknown): Fault {
  if (!(error instanceof LuaError)) return { message: error instanceof Error ? error.message : String(error), traceback: "" };
  const traceback = error.traceback
    .replace(/in function 'script'(?=\n\t\(playground\):)/, "in main chunk")
    .replace(/^\t\(playground\):.*\n?/gm, "");
  const message = error.message.replace(/^\(playground\):\d+: /, "");
  return { kind: error.kind, message, traceback, line: lineOf(message, traceback) };
}

function lineOf(message: string, traceback: string): number | undefined {
  // An error gains a position at its front for each `coroutine.wrap` that it leaves, so the last is the fault's.
  const position = /^(?:playground\.lua:(\d+): )+/.exec(message) ?? /^\tplayground\.lua:(\d+):/m.exec(traceback);
  return position ? Number(position[1]) : undefined;
}
