// A frame is an id, two lengths, a message and a value.
import { Decoder, Encoder } from "@msgpack/msgpack";

import type { ErrorKind } from "../errors.js";

const HEADER_BYTES = 16;
const LARGEST_JOINED = 64 << 10;
const NO_VALUE = new Uint8Array();

export type Message = { type: string } & Record<string, unknown>;

export interface Fault {
  kind: ErrorKind;
  message: string;
  traceback?: string;
  file?: string;
  line?: number;
  code?: number;
}

export interface WireUsage {
  outcome: string;
  fuel: number;
  instructions: number;
  peak_memory_bytes: number;
  wall_ms: number;
  output_bytes: number;
  disk_bytes: number;
  host_calls: number;
  limits: Record<"memory" | "instructions" | "fuel" | "timeout_ms" | "output" | "disk", number | null>;
}

export interface Done {
  type: "done";
  error?: Fault;
  values_error?: string;
  usage?: WireUsage;
  stdout?: Uint8Array;
  stderr?: Uint8Array;
}

export type Reply =
  | Done
  | { type: "host"; name: string }
  | { type: "output"; stream: "stdout" | "stderr"; bytes: Uint8Array }
  | { type: "audit"; time_ms: number; operation: string; target: string; allowed: boolean };

const decoder = new Decoder();
let encoder = new Encoder({ ignoreUndefined: true });

/** The frame in one piece, or in two if its value is not worth copying. */
export function encodeFrame(id: number, message: Message, value: Uint8Array = NO_VALUE): Uint8Array[] {
  const encoded = encoder.encodeSharedRef(message);
  // An encoder keeps the largest buffer that it has needed.
  if (encoded.length > LARGEST_JOINED) encoder = new Encoder({ ignoreUndefined: true });
  const isJoined = value.length <= LARGEST_JOINED;
  const head = Buffer.allocUnsafe(HEADER_BYTES + encoded.length + (isJoined ? value.length : 0));
  head.writeUInt16BE(0, 0);
  head.writeUIntBE(id, 2, 6);
  head.writeUInt32BE(encoded.length, 8);
  head.writeUInt32BE(value.length, 12);
  head.set(encoded, HEADER_BYTES);
  if (!isJoined) return [head, value];
  head.set(value, HEADER_BYTES + encoded.length);
  return [head];
}

/** Finds the frames in a stream, and copies each byte once. */
export class FrameReader {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  /** The header or the body, whichever is being filled. */
  #part = this.#header;
  #filled = 0;

  constructor(private readonly onFrame: (id: number, reply: Reply, value: Uint8Array) => void) {}

  push(chunk: Buffer): void {
    for (let used = 0; used < chunk.length; ) {
      const copied = chunk.copy(this.#part, this.#filled, used);
      used += copied;
      this.#filled += copied;
      if (this.#filled === this.#part.length) this.#complete();
    }
  }

  #complete(): void {
    const [header, part] = [this.#header, this.#part];
    const messageBytes = header.readUInt32BE(8);
    this.#filled = 0;
    if (part === header) {
      this.#part = Buffer.allocUnsafe(messageBytes + header.readUInt32BE(12));
      return;
    }
    this.#part = header;
    const reply = decoder.decode(new Uint8Array(part.buffer, part.byteOffset, messageBytes)) as Reply;
    const value = new Uint8Array(part.buffer, part.byteOffset + messageBytes, part.length - messageBytes);
    this.onFrame(header.readUIntBE(2, 6), reply, value);
  }
}
