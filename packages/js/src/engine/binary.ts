import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

const COMMAND = "airsl-wasm";

/** The `airsl-wasm` command. The system looks for a bare name on `PATH`. */
export function findBinary(): string {
  const bundled = fileURLToPath(new URL(`../../bin/${COMMAND}`, import.meta.url));
  return process.env.AIRSL_WASM_BIN || (existsSync(bundled) ? bundled : COMMAND);
}

export function cannotStart(binary: string, cause: NodeJS.ErrnoException): string {
  if (binary !== COMMAND || cause.code !== "ENOENT") return `cannot start \`${binary}\`: ${cause.code ?? cause.message}`;
  return `cannot find the ${COMMAND} command: AIRSL_WASM_BIN is not set, this package was built without it, and it is not on PATH`;
}
