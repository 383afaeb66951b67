// The far end of a `WorkerSandbox`.
import { connectToParent } from "#platform";

import { messageOf } from "./errors.js";
import type { Options, Output, Usage } from "./options.js";
import { Ring } from "./ring.js";
import { State } from "./state.js";
import { Capture, type Ended, type Task } from "./task.js";
import type { Stream } from "./wasi.js";

export interface SetUp {
  options: Options;
  functionsUrl?: string;
  /** Whether the parent wants to hear of a run while it goes on. */
  isWatched: boolean;
}
export type Order = (SetUp & { memory?: Record<Stream, SharedArrayBuffer> }) | { task: Task };
/** More will follow. Any of it, even an empty one, makes the parent read the rings. */
export interface News {
  output?: Output;
  usage?: Usage;
  download?: [loaded: number, total: number];
}
export type Answer = { ready: true } | { refused: string } | { ended: Ended };
export type Reply = { news: News } | Answer;

// Without shared memory, output leaves as messages; but a flood of them must not swamp the parent.
const PROMPT_WRITES = 1000;
const BATCH_MS = 50;

let state: State;
let rings: Record<Stream, Ring> | undefined;
let isWatched = false;

const reply: (message: Reply) => void = connectToParent(async (order: Order) => {
  try {
    if ("task" in order) return reply({ ended: rings ? runWithRings(order.task, rings) : runWithMessages(order.task) });
    const { functionsUrl: url, memory } = order;
    const functions = url === undefined ? {} : { ...(await import(/* @vite-ignore */ url)) };
    state = await State.create({ ...order.options, functions }, (...download) => reply({ news: { download } }));
    rings = memory && { stdout: new Ring(memory.stdout), stderr: new Ring(memory.stderr) };
    isWatched = order.isWatched;
    reply({ ready: true });
  } catch (cause) {
    reply({ refused: messageOf(cause) });
  }
});

function runWithRings(task: Task, shared: Record<Stream, Ring>): Ended {
  let lastSent = -Infinity;
  return state.run(task, (stream, bytes) => {
    shared[stream].write(bytes, () => reply({ news: {} }));
    if (!isWatched || performance.now() - lastSent < BATCH_MS) return;
    lastSent = performance.now();
    reply({ news: { usage: state.usageSoFar() } });
  });
}

function runWithMessages(task: Task): Ended {
  const capture = new Capture();
  let [writes, lastSent] = [0, 0];
  const ended = state.run(task, (stream, bytes) => {
    capture.write(stream, bytes);
    // No timer fires while a script runs, so what is held back waits for a write that may never come.
    if (isWatched) return reply({ news: { output: capture.take(), usage: state.usageSoFar() } });
    if (++writes > PROMPT_WRITES && performance.now() - lastSent < BATCH_MS) return;
    lastSent = performance.now();
    reply({ news: { output: capture.take() } });
  });
  reply({ news: { output: capture.finish() } });
  return ended;
}
