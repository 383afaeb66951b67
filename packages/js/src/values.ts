// Values as MessagePack, to Lua and back.
//
// The usual libraries drop a byte-order mark from long strings, or take only text for keys.
export { pack } from "./values/pack.js";
export { unpack, unpackFirst } from "./values/unpack.js";

/**
 * A whole `number` is a Lua integer, and an integer beyond 2^53 is a `bigint`.
 * A Lua string that is not UTF-8 is a `Uint8Array`. A table whose keys no object can hold is a `Map`.
 */
export type Value =
  | null
  | boolean
  | number
  | bigint
  | string
  | Uint8Array
  | Value[]
  | { [key: string]: Value }
  | Map<Value, Value>;
