// Asking the guest about a run that it has not finished. Its answer is as untrusted as the rest.
import type { Usage } from "./options.js";

const EXPORT = "airsl_post_mortem";
/** Offsets in the guest's `PostMortem`. */
const [INSTRUCTIONS, PEAK_MEMORY, LENGTH, TRACEBACK] = [0, 8, 16, 24];
const MAX_TRACEBACK_BYTES = 8192;

/** The export allocates nothing and runs no Lua, so it may be called while the guest calls the host. */
export class PostMortem {
  /** Only one of the component's core instances has the export. */
  static of({ exports }: WebAssembly.Instance): PostMortem | undefined {
    const examine = exports[EXPORT] as ((withTraceback: number) => number) | undefined;
    return examine && new PostMortem(examine, exports.memory as WebAssembly.Memory);
  }

  private constructor(
    private readonly examine: (withTraceback: number) => number,
    private readonly memory: WebAssembly.Memory,
  ) {}

  usage(): Usage {
    const report = this.#report(false);
    const word = (offset: number) => Number(report.getBigUint64(offset, true));
    return { instructions: word(INSTRUCTIONS), peakMemory: word(PEAK_MEMORY) };
  }

  /** Not for use inside an allocation, which may be moving the Lua stack. */
  traceback(): string {
    const report = this.#report(true);
    const length = Math.min(report.getUint32(LENGTH, true), MAX_TRACEBACK_BYTES);
    return new TextDecoder().decode(new Uint8Array(report.buffer, report.byteOffset + TRACEBACK, length));
  }

  #report(withTraceback: boolean): DataView {
    const address = this.examine(Number(withTraceback)) >>> 0;
    return new DataView(this.memory.buffer, address);
  }
}
