// The few WASI calls that the component makes, with nothing shared between sandboxes.
import type { Output } from "./options.js";
import type { Filesystem } from "./platform.js";

export type Stream = keyof Output;

export interface Context {
  env: Record<string, string>;
  filesystem: Filesystem;
  /** Empty at the end. */
  read(most: number): Uint8Array;
  write(stream: Stream, bytes: Uint8Array): void;
  exit(): never;
}

class InputStream {
  constructor(private readonly context: Context) {}

  blockingRead(most: bigint): Uint8Array {
    const bytes = this.context.read(Number(most));
    if (bytes.length === 0) throw { tag: "closed" };
    return bytes;
  }
}

class OutputStream {
  constructor(
    private readonly context: Context,
    private readonly stream: Stream,
  ) {}

  blockingWriteAndFlush(bytes: Uint8Array): void {
    this.context.write(this.stream, bytes);
  }
}

function wallClock() {
  const now = Date.now();
  return { seconds: BigInt(Math.floor(now / 1000)), nanoseconds: (now % 1000) * 1e6 };
}

export function wasi(context: Context): Record<string, object> {
  const none = () => undefined;
  return {
    "wasi:cli/environment": { getEnvironment: () => Object.entries(context.env), initialCwd: none },
    "wasi:cli/exit": { exit: context.exit },
    "wasi:cli/stdin": { getStdin: () => new InputStream(context) },
    "wasi:cli/stdout": { getStdout: () => new OutputStream(context, "stdout") },
    "wasi:cli/stderr": { getStderr: () => new OutputStream(context, "stderr") },
    "wasi:cli/terminal-input": { TerminalInput: Object },
    "wasi:cli/terminal-output": { TerminalOutput: Object },
    "wasi:cli/terminal-stdin": { getTerminalStdin: none },
    "wasi:cli/terminal-stdout": { getTerminalStdout: none },
    "wasi:cli/terminal-stderr": { getTerminalStderr: none },
    "wasi:clocks/monotonic-clock": { now: () => BigInt(Math.floor(performance.now() * 1e6)) },
    "wasi:clocks/wall-clock": { now: wallClock },
    "wasi:filesystem/preopens": context.filesystem.preopens,
    "wasi:filesystem/types": context.filesystem.types,
    "wasi:io/error": { Error },
    "wasi:io/streams": { InputStream, OutputStream },
    "wasi:random/random": { getRandomU64: () => crypto.getRandomValues(new BigUint64Array(1))[0] },
  };
}
