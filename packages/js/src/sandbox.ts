import type { Options, Run } from "./options.js";
import { State } from "./state.js";
import { Capture, conclude, Requests, type Task } from "./task.js";

/**
 * A Lua state on this thread. Globals last from run to run, until a run is stopped or exits.
 *
 * Nothing bounds the time that one library call takes; for untrusted scripts use `WorkerSandbox`.
 */
export class Sandbox extends Requests<Run> {
  static async create(options: Options = {}): Promise<Sandbox> {
    return new Sandbox(await State.create(options));
  }

  private constructor(private readonly state: State) {
    super();
  }

  protected perform(task: Task): Run {
    const capture = new Capture();
    const ended = this.state.run(task, (stream, bytes) => capture.write(stream, bytes));
    return conclude(ended, capture.finish());
  }
}
