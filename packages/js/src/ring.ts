// One stream of a worker's output, in memory that its parent can read even after ending it.

/** A power of two, so that positions stay right when the 32-bit counters wrap around. */
const CAPACITY = 1 << 20;
const [WRITTEN, READ] = [0, 1];
const COUNTER_BYTES = 8;

export class Ring {
  readonly #counters: Int32Array;
  readonly #bytes: Uint8Array;

  /** A page that is not cross-origin isolated has no shared memory. */
  static allocate(): SharedArrayBuffer | undefined {
    return typeof SharedArrayBuffer === "undefined" ? undefined : new SharedArrayBuffer(COUNTER_BYTES + CAPACITY);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#counters = new Int32Array(memory, 0, 2);
    this.#bytes = new Uint8Array(memory, COUNTER_BYTES);
  }

  /** For the worker. When the ring is full this calls `onFull`, and waits until the parent has read. */
  write(bytes: Uint8Array, onFull: () => void): void {
    while (bytes.length > 0) {
      const [written, read] = [Atomics.load(this.#counters, WRITTEN), Atomics.load(this.#counters, READ)];
      const start = written & (CAPACITY - 1);
      const room = Math.min(CAPACITY - ((written - read) | 0), CAPACITY - start);
      if (room === 0) {
        onFull();
        Atomics.wait(this.#counters, READ, read);
        continue;
      }
      const piece = bytes.subarray(0, room);
      this.#bytes.set(piece, start);
      Atomics.add(this.#counters, WRITTEN, piece.length);
      bytes = bytes.subarray(room);
    }
  }

  /** For the parent: what has been written since the last time. */
  read(): Uint8Array {
    const read = Atomics.load(this.#counters, READ);
    const start = read & (CAPACITY - 1);
    const taken = new Uint8Array((Atomics.load(this.#counters, WRITTEN) - read) | 0);
    const beforeEnd = this.#bytes.subarray(start, start + taken.length);
    taken.set(beforeEnd);
    taken.set(this.#bytes.subarray(0, taken.length - beforeEnd.length), beforeEnd.length);
    Atomics.add(this.#counters, READ, taken.length);
    Atomics.notify(this.#counters, READ);
    return taken;
  }
}
