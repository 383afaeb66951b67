// The far end of a `WorkerSandbox`.
import { connectToParent } from "#platform";

import { messageOf } from "./errors.js";
import type { Options, Output } from "./options.js";
import { Ring } from "./ring.js";
import { State } from "./state.js";
import { Capture, type Ended, type Task } from "./task.js";
import type { Stream } from "./wasi.js";

export interface SetUp {
  options: Options;
  functionsUrl?: string;
}
export type Order = (SetUp & { memory?: Record<Stream, SharedArrayBuffer> }) | { task: Task };
export type Reply = { output: Output } | { full: true } | { ready: true } | { refused: string } | { ended: Ended };

// Without shared memory, output leaves as messages; but a flood of them must not swamp the parent.
const PROMPT_WRITES = 1000;
const BATCH_MS = 50;

let state: State;
let rings: Record<Stream, Ring> | undefined;

const reply: (message: Reply) => void = connectToParent(async (order: Order) => {
  try {
    if ("task" in order) return reply({ ended: run(order.task) });
    const { functionsUrl: url, memory } = order;
    const functions = url === undefined ? {} : { ...(await import(/* @vite-ignore */ url)) };
    state = await State.create({ ...order.options, functions });
    rings = memory && { stdout: new Ring(memory.stdout), stderr: new Ring(memory.stderr) };
    reply({ ready: true });
  } catch (cause) {
    reply({ refused: messageOf(cause) });
  }
});

function run(task: Task): Ended {
  const shared = rings;
  if (!shared) return runWithMessages(task);
  return state.run(task, (stream, bytes) => shared[stream].write(bytes, () => reply({ full: true })));
}

function runWithMessages(task: Task): Ended {
  const capture = new Capture();
  let [writes, lastSent] = [0, 0];
  const ended = state.run(task, (stream, bytes) => {
    capture.write(stream, bytes);
    if (++writes > PROMPT_WRITES && performance.now() - lastSent < BATCH_MS) return;
    lastSent = performance.now();
    reply({ output: capture.take() });
  });
  reply({ output: capture.finish() });
  return ended;
}
