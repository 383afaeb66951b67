// The far end of a `WorkerSandbox`.
import { connectToParent } from "#platform";

import { messageOf } from "./errors.js";
import type { Options, Output } from "./options.js";
import { State } from "./state.js";
import { Capture, type Ended, type Task } from "./task.js";

export type Order = { options: Options; functionsUrl?: string } | { task: Task };
export type Reply = { output: Output } | { ready: true } | { refused: string } | { ended: Ended };

// Output leaves as it comes, so that it survives a timeout; but a flood must not swamp the parent.
const PROMPT_WRITES = 1000;
const BATCH_MS = 50;

let state: State;

const reply: (message: Reply) => void = connectToParent(async (order: Order) => {
  try {
    if ("task" in order) return reply({ ended: run(order.task) });
    const url = order.functionsUrl;
    const functions = url === undefined ? {} : { ...(await import(/* @vite-ignore */ url)) };
    state = await State.create({ ...order.options, functions });
    reply({ ready: true });
  } catch (cause) {
    reply({ refused: messageOf(cause) });
  }
});

function run(task: Task): Ended {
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
