import { decode, encode } from "@msgpack/msgpack";

/**
 * A whole `number` is a Lua integer, and an integer beyond 2^53 is a `bigint`.
 * A Lua string that is not UTF-8 is a `Uint8Array`.
 */
export type Value = null | boolean | number | bigint | string | Uint8Array | Value[] | { [key: string]: Value };

const MAX_DEPTH = 1000;

function mapLeaves(value: unknown, leaf: (value: unknown) => Value, depth = 0): Value {
  if (depth > MAX_DEPTH) throw new TypeError(`the value contains itself, or nests deeper than ${MAX_DEPTH}`);
  const inner = (item: unknown) => mapLeaves(item, leaf, depth + 1);
  if (Array.isArray(value)) return value.map(inner);
  if (value && [Object.prototype, null].includes(Object.getPrototypeOf(value))) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item)]));
  }
  return leaf(value);
}

function leafForLua(value: unknown): Value {
  if (value === undefined || value === null) return null;
  if (typeof value === "string" || typeof value === "boolean" || value instanceof Uint8Array) return value;
  // The encoder would make a float of any whole number beyond 32 bits.
  if (typeof value === "number") return Number.isSafeInteger(value) && value !== (value | 0) ? BigInt(value) : value;
  if (typeof value !== "bigint") throw new TypeError(`${Object.prototype.toString.call(value)} has no Lua form`);
  if (value !== BigInt.asIntN(64, value)) throw new RangeError(`${value} does not fit a Lua integer`);
  return value;
}

function leafFromLua(value: unknown): Value {
  return typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : (value as Value);
}

export function toLua(value: unknown): Uint8Array {
  return encode(mapLeaves(value, leafForLua), { useBigInt64: true, maxDepth: MAX_DEPTH + 1 });
}

export function fromLua(bytes: Uint8Array): Value {
  const mapKeyConverter = (key: unknown) => {
    if (typeof key === "object") throw new TypeError("a table's key is not UTF-8");
    return String(key);
  };
  return bytes.length === 0 ? null : mapLeaves(decode(bytes, { useBigInt64: true, mapKeyConverter }), leafFromLua);
}
