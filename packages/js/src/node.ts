import { readFile, realpath } from "node:fs/promises";
import { resolve } from "node:path";
import { parentPort, Worker } from "node:worker_threads";

import { messageOf } from "./errors.js";
import type { Directory } from "./options.js";
import { noFilesystem, type Filesystem, type Listener, type Thread } from "./platform.js";

export async function compile(url: URL, onBytes: (count: number) => void): Promise<WebAssembly.Module> {
  const bytes = new Uint8Array(await readFile(url));
  onBytes(bytes.length);
  return WebAssembly.compile(bytes);
}

export async function filesystem(directories: Directory[]): Promise<Filesystem> {
  // The shim starts a thread of its own, so it is loaded only when it is needed.
  if (directories.length === 0) return noFilesystem;
  const shim = await import("@bytecodealliance/preview2-shim/filesystem");
  const open = async ({ path, at = resolve(path), writable }: Directory): Promise<[object, string]> => {
    const whole = shim._createPreopenDescriptor(await realpath(path), { enableMutateDirectory: true });
    const rights = { read: true, mutateDirectory: writable === true };
    try {
      return [whole.openAt({}, ".", { directory: true }, rights), at];
    } catch (cause) {
      throw new Error(`cannot open the directory \`${path}\`: ${messageOf(cause)}`, { cause });
    }
  };
  const opened = await Promise.all(directories.map(open));
  return { types: shim.types, preopens: { getDirectories: () => opened } };
}

export function startWorker(onMessage: Listener, onFailure: (reason: string) => void): Thread {
  // Flags such as `--input-type` are for the main script, and would stop the worker from loading.
  const worker = new Worker(new URL("./worker.js", import.meta.url), { execArgv: [] });
  worker.on("message", (message) => onMessage(message as never));
  worker.on("error", (error) => onFailure(messageOf(error)));
  worker.on("exit", (code) => onFailure(`its worker exited with code ${code}`));
  return { send: (message) => worker.postMessage(message), terminate: () => void worker.terminate() };
}

export function connectToParent(onMessage: Listener): Thread["send"] {
  parentPort?.on("message", (message) => onMessage(message as never));
  return (message) => parentPort?.postMessage(message);
}
