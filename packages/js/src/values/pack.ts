import { MAX_DEPTH, placed } from "./place.js";

/** The markers of a kind that has a length: with the length inside, and before 8, 16 or 32 bits of it. */
interface Markers {
  fixed?: { marker: number; below: number };
  byte?: number;
  short: number;
  long: number;
}

const TEXT: Markers = { fixed: { marker: 0xa0, below: 32 }, byte: 0xd9, short: 0xda, long: 0xdb };
const BYTES: Markers = { byte: 0xc4, short: 0xc5, long: 0xc6 };
const LIST: Markers = { fixed: { marker: 0x90, below: 16 }, short: 0xdc, long: 0xdd };
const MAP: Markers = { fixed: { marker: 0x80, below: 16 }, short: 0xde, long: 0xdf };

const LONE_SURROGATE = /\p{Surrogate}/u;
const utf8 = new TextEncoder();

class Packer {
  #bytes = new Uint8Array(64);
  #view?: DataView;
  #length = 0;
  #path: unknown[] = [];

  finish(): Uint8Array {
    return this.#bytes.subarray(0, this.#length);
  }

  value(value: unknown): void {
    if (value === undefined || value === null) return this.#byte(0xc0);
    if (typeof value === "string") return this.#text(value);
    if (typeof value === "number") return this.#number(value);
    if (typeof value === "boolean") return this.#byte(value ? 0xc3 : 0xc2);
    if (typeof value === "bigint") return this.#integer(value);
    if (value instanceof Uint8Array) return this.#string(BYTES, value);
    if (Array.isArray(value)) return this.#list(value);
    if (value instanceof Map) return this.#map(this.#checkKeys(value));
    if ([Object.prototype, null].includes(Object.getPrototypeOf(value))) return this.#map(Object.entries(value));
    throw new TypeError(placed(`${Object.prototype.toString.call(value)} has no Lua form`, this.#path));
  }

  #list(items: unknown[]): void {
    this.#header(LIST, items.length);
    for (let index = 0; index < items.length; index++) this.#item(index + 1, items[index]);
  }

  /** Leaves out what is `undefined`, as JSON does. It could arrive as `json.null`, which is true. */
  #map(all: [unknown, unknown][]): void {
    const entries = all.filter(([, item]) => item !== undefined);
    this.#header(MAP, entries.length);
    for (const [key, item] of entries) {
      this.value(key);
      this.#item(key, item);
    }
  }

  #checkKeys(map: Map<unknown, unknown>): [unknown, unknown][] {
    for (const key of map.keys()) {
      const isScalar = ["string", "number", "bigint", "boolean"].includes(typeof key) || key instanceof Uint8Array;
      if (!isScalar || Number.isNaN(key)) {
        throw new TypeError(placed("a key must be a string, a number, a boolean or bytes", this.#path));
      }
      // The guest finds the other keys that are the same to Lua, but these two would reach it alike.
      if (typeof key === "bigint" && Number.isSafeInteger(Number(key)) && map.has(Number(key))) {
        throw new TypeError(placed("two keys are the same in Lua", [...this.#path, key]));
      }
    }
    return [...map];
  }

  #item(key: unknown, item: unknown): void {
    if (this.#path.push(key) > MAX_DEPTH) {
      throw new TypeError(`the value contains itself, or nests deeper than ${MAX_DEPTH}`);
    }
    this.value(item);
    this.#path.pop();
  }

  #text(text: string): void {
    if (text.length < 32 && this.#shortAscii(text)) return;
    // The encoder would put U+FFFD in its place.
    if (LONE_SURROGATE.test(text)) {
      throw new TypeError(placed("a string with half of a surrogate pair has no UTF-8 form", this.#path));
    }
    this.#string(TEXT, utf8.encode(text));
  }

  /** Most keys are such text, and a call to the encoder costs more than this loop. */
  #shortAscii(text: string): boolean {
    const start = this.#reserve(1 + text.length);
    this.#bytes[start] = 0xa0 | text.length;
    for (let index = 0; index < text.length; index++) {
      const unit = text.charCodeAt(index);
      if (unit > 0x7f) {
        this.#length = start;
        return false;
      }
      this.#bytes[start + 1 + index] = unit;
    }
    return true;
  }

  #string(markers: Markers, bytes: Uint8Array): void {
    this.#header(markers, bytes.length);
    const start = this.#reserve(bytes.length);
    this.#bytes.set(bytes, start);
  }

  #number(value: number): void {
    if (!Number.isSafeInteger(value)) return this.#marked(0xcb, 8).setFloat64(this.#length - 8, value);
    if (value >= -32 && value < 128) return this.#byte(value & 0xff);
    if (value === (value | 0)) return this.#marked(0xd2, 4).setInt32(this.#length - 4, value);
    this.#integer(BigInt(value));
  }

  #integer(value: bigint): void {
    if (value !== BigInt.asIntN(64, value)) throw new RangeError(placed(`${value} does not fit a Lua integer`, this.#path));
    this.#marked(0xd3, 8).setBigInt64(this.#length - 8, value);
  }

  #header({ fixed, byte, short, long }: Markers, length: number): void {
    if (fixed && length < fixed.below) return this.#byte(fixed.marker | length);
    if (byte && length < 2 ** 8) return this.#marked(byte, 1).setUint8(this.#length - 1, length);
    if (length < 2 ** 16) return this.#marked(short, 2).setUint16(this.#length - 2, length);
    this.#marked(long, 4).setUint32(this.#length - 4, length);
  }

  /** Writes a marker and leaves `size` bytes after it, to be filled through the view. */
  #marked(marker: number, size: number): DataView {
    this.#byte(marker);
    this.#reserve(size);
    return (this.#view ??= new DataView(this.#bytes.buffer));
  }

  #byte(byte: number): void {
    const start = this.#reserve(1);
    this.#bytes[start] = byte;
  }

  /** Gives the start of `size` further bytes. It may replace the buffer. */
  #reserve(size: number): number {
    const start = this.#length;
    this.#length += size;
    if (this.#length > this.#bytes.length) {
      const larger = new Uint8Array(Math.max(this.#length + 256, 2 * this.#bytes.length));
      larger.set(this.#bytes.subarray(0, start));
      [this.#bytes, this.#view] = [larger, undefined];
    }
    return start;
  }
}

/** Throws a `TypeError` or a `RangeError`, with the place, for what has no Lua form. */
export function pack(value: unknown): Uint8Array {
  const packer = new Packer();
  packer.value(value);
  return packer.finish();
}
