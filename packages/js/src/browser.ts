import type { Directory } from "./options.js";
import { noFilesystem, type Filesystem, type Listener, type Thread } from "./platform.js";

export async function compile(url: URL, onBytes: (count: number) => void): Promise<WebAssembly.Module> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot load ${url}: status ${response.status}`);
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(piece, next) {
      onBytes(piece.length);
      next.enqueue(piece);
    },
  });
  return WebAssembly.compile(await new Response(response.body?.pipeThrough(counter)).arrayBuffer());
}

export async function filesystem(directories: Directory[]): Promise<Filesystem> {
  if (directories.length > 0) throw new TypeError("`directories` can be given only in Node");
  return noFilesystem;
}

export function startWorker(onMessage: Listener, onFailure: (reason: string) => void): Thread {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.onmessage = (event) => onMessage(event.data as never);
  worker.onerror = (event) => onFailure(event.message || "its worker could not be loaded");
  return { send: (message) => worker.postMessage(message), terminate: () => worker.terminate() };
}

export function connectToParent(onMessage: Listener): Thread["send"] {
  self.onmessage = (event) => onMessage(event.data as never);
  return (message) => self.postMessage(message);
}
