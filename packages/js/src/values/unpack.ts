import type { Value } from "../values.js";
import { MAX_DEPTH, placed } from "./place.js";

/** Up to here, a loop costs less than a call to the decoder. */
const SHORT_TEXT_BYTES = 16;

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

const narrowed = (integer: bigint) => (Number.isSafeInteger(Number(integer)) ? Number(integer) : integer);

class Unpacker {
  readonly #bytes: Uint8Array;
  #dataView?: DataView;
  #position = 0;
  #path: unknown[] = [];

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  get #view(): DataView {
    return (this.#dataView ??= new DataView(this.#bytes.buffer, this.#bytes.byteOffset, this.#bytes.length));
  }

  value(): Value {
    const marker = this.#unsigned(1);
    if (marker < 0x80) return marker;
    if (marker < 0x90) return this.#map(marker & 0x0f);
    if (marker < 0xa0) return this.#list(marker & 0x0f);
    if (marker < 0xc0) return this.#text(marker & 0x1f);
    if (marker >= 0xe0) return marker - 0x100;
    switch (marker) {
      case 0xc0:
        return null;
      case 0xc2:
      case 0xc3:
        return marker === 0xc3;
      case 0xc4:
      case 0xc5:
      case 0xc6:
        // A copy, which keeps neither the rest alive nor the class of a `Buffer`.
        return new Uint8Array(this.#take(this.#unsigned(1 << (marker - 0xc4))));
      case 0xca:
        return this.#view.getFloat32(this.#advance(4));
      case 0xcb:
        return this.#view.getFloat64(this.#advance(8));
      case 0xcc:
      case 0xcd:
      case 0xce:
        return this.#unsigned(1 << (marker - 0xcc));
      case 0xcf:
        return narrowed(this.#view.getBigUint64(this.#advance(8)));
      case 0xd0:
        return this.#view.getInt8(this.#advance(1));
      case 0xd1:
        return this.#view.getInt16(this.#advance(2));
      case 0xd2:
        return this.#view.getInt32(this.#advance(4));
      case 0xd3:
        return narrowed(this.#view.getBigInt64(this.#advance(8)));
      case 0xd9:
      case 0xda:
      case 0xdb:
        return this.#text(this.#unsigned(1 << (marker - 0xd9)));
      case 0xdc:
      case 0xdd:
        return this.#list(this.#unsigned(2 << (marker - 0xdc)));
      case 0xde:
      case 0xdf:
        return this.#map(this.#unsigned(2 << (marker - 0xde)));
      default:
        throw new TypeError(`the byte ${marker} starts no Lua value`);
    }
  }

  firstItem(): Value {
    const marker = this.#unsigned(1);
    if (marker >= 0xdc) this.#advance(2 << (marker - 0xdc));
    return this.value();
  }

  #list(length: number): Value[] {
    const items: Value[] = [];
    while (items.length < length) items.push(this.#item(items.length + 1));
    return items;
  }

  #map(length: number): Value {
    const [keys, items]: [Value[], Value[]] = [[], []];
    while (keys.length < length) {
      const key = this.#item("?");
      keys.push(key);
      items.push(this.#item(key));
    }
    const object: Record<string, Value> = {};
    for (const [index, key] of keys.entries()) {
      if (key === "__proto__") throw new TypeError(placed("the key __proto__ is not allowed", this.#path));
      if (typeof key === "object" || Object.hasOwn(object, String(key))) return this.#wholeMap(keys, items);
      object[String(key)] = items[index] as Value;
    }
    return object;
  }

  /** For keys that are bytes, or that are spelt alike, as 1 and "1" are. */
  #wholeMap(keys: Value[], items: Value[]): Map<Value, Value> {
    return new Map(keys.map((key, index) => [key, items[index] as Value]));
  }

  #item(key: unknown): Value {
    if (this.#path.push(key) > MAX_DEPTH) throw new RangeError(`tables nest deeper than ${MAX_DEPTH}`);
    const item = this.value();
    this.#path.pop();
    return item;
  }

  #text(length: number): string {
    const start = this.#advance(length);
    let text = "";
    while (length <= SHORT_TEXT_BYTES && text.length < length) {
      const byte = this.#bytes[start + text.length] as number;
      if (byte > 0x7f) break;
      text += String.fromCharCode(byte);
    }
    return text.length === length ? text : utf8.decode(this.#bytes.subarray(start, start + length));
  }

  #unsigned(size: number): number {
    let number = 0;
    for (let index = this.#advance(size); index < this.#position; index++) {
      number = number * 256 + (this.#bytes[index] as number);
    }
    return number;
  }

  #take(length: number): Uint8Array {
    return this.#bytes.subarray(this.#advance(length), this.#position);
  }

  /** Gives the start of the next `length` bytes. */
  #advance(length: number): number {
    const start = this.#position;
    this.#position += length;
    if (this.#position > this.#bytes.length) throw new RangeError("the value is cut short");
    return start;
  }
}

/** No bytes are `null`. */
export function unpack(bytes: Uint8Array): Value {
  return bytes.length === 0 ? null : new Unpacker(bytes).value();
}

/** The first item of a list, whatever the others hold. */
export function unpackFirst(bytes: Uint8Array): Value {
  return new Unpacker(bytes).firstItem();
}
