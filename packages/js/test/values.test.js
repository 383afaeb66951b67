import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Sandbox, WorkerSandbox } from "airsl-wasm";

import { host } from "./functions.js";
import { shared, sharedJson } from "./support.js";

const { lengths, pieces } = sharedJson("strings.json");

async function loaded(options) {
  const sandbox = await Sandbox.create({ functions: { host }, ...options });
  sandbox.load(readFileSync(shared("strings.lua")));
  return sandbox;
}

/** The same bytes for the same seed. */
const noise = (seed, length) => createHash("shake128", { outputLength: length }).update(seed).digest();

test("any string survives both ways", async () => {
  const sandbox = await loaded();
  const assertSurvives = (string, table) => {
    const digest = createHash("sha256").update(string).digest("hex");
    assert.deepEqual(sandbox.call("carry", string).values, [string, digest, string, table]);
  };
  for (const length of lengths) {
    for (const first of pieces) {
      const rest = Array.from(noise(first, length), (byte) => pieces[byte % pieces.length]);
      const text = [first, ...rest].slice(0, length).join("");
      assertSurvives(text, { [text]: text });
    }
    assertSurvives("a".repeat(length), { ["a".repeat(length)]: "a".repeat(length) });
    const binary = Uint8Array.from([255, ...noise("bytes", length)]);
    assertSurvives(binary, new Map([[binary, binary]]));
    assert.throws(() => sandbox.call("raise", binary), { value: [binary] });
  }
  const long = "\ufeff" + "0123456789".repeat(5_000_000);
  assert.ok(sandbox.call("same", long).value === long);
});

test("half of a surrogate pair is refused, and not replaced", async () => {
  const sandbox = await loaded();
  for (const text of ["\ud83d", "a".repeat(300) + "\ude00"]) {
    assert.throws(() => sandbox.call("same", { note: text }), /half of a surrogate pair .* at `\[1\]\.note`/);
  }
});

test("numbers and collections survive at each size of their encoding", async () => {
  const sandbox = await loaded();
  const edges = [5, 7, 8, 15, 16, 31, 32].flatMap((bits) => [2 ** bits - 1, 2 ** bits, -(2 ** bits), -(2 ** bits) - 1]);
  const numbers = [...edges, 0, 2 ** 53 - 1, 2n ** 53n + 1n, -(2n ** 63n), 2 ** 60, NaN, -Infinity, 1e-300];
  assert.deepEqual(sandbox.call("same", ...numbers).values, numbers);
  for (const length of [15, 16, 65535, 65536]) {
    const list = Array.from({ length }, (_, index) => index);
    const object = Object.fromEntries(list.map((index) => [`k${index}`, index]));
    assert.deepEqual(sandbox.call("same", list, object).values, [list, object]);
  }
});

test("a list comes back with its nulls, and with keepNulls so does an object", async () => {
  const [plain, keeping] = [await loaded(), await loaded({ keepNulls: true })];
  for (const list of [[null, null, 7, null, null], [null, null], [[1, null], null]]) {
    assert.deepEqual([plain.call("same", list).value, keeping.call("same", list).value], [list, list]);
  }
  assert.deepEqual([plain, keeping].map((sandbox) => sandbox.call("same", { a: null }).value), [{}, { a: null }]);
  assert.equal(keeping.eval("return airsstack.host.echo(nil) == airsstack.json.null").value, true);
});

test("values has every result, and only it fails for a later one that is not data", async () => {
  const sandbox = await loaded();
  const sources = ["return", "return nil", "return 1, nil, 'c', nil"];
  assert.deepEqual(sources.map((source) => sandbox.eval(source).values), [[], [null], [1, null, "c", null]]);
  const run = sandbox.eval("return 1, { f = print }");
  assert.equal({ ...run }.value, 1);
  assert.throws(() => run.values, { name: "ConversionError", message: /a function has no such form at `f`/ });
});

test("keys that an object would merge arrive in a Map, which can go back", async () => {
  const sandbox = await loaded();
  assert.deepEqual(sandbox.eval("return { 1, 2, x = 3 }").value, { 1: 1, 2: 2, x: 3 });
  const both = new Map([[1, "a"], ["1", "b"]]);
  assert.deepEqual(sandbox.eval("return { [1] = 'a', ['1'] = 'b' }").value, both);
  assert.deepEqual(sandbox.call("same", both).value, both);
  for (const keys of [[1, 1n], ["a", Uint8Array.of(97)]]) {
    const row = new Map(keys.map((key) => [key, true]));
    assert.throws(() => sandbox.call("same", { row }), /two keys are the same in Lua at `.*row/);
  }
  assert.throws(() => sandbox.call("same", new Map([[null, 1]])), /a key must be/);
});

test("an error has the value that was raised, from a worker too", async (context) => {
  const sandbox = await WorkerSandbox.create({ timeout: null, keepNulls: true });
  context.after(() => sandbox.close());
  await assert.rejects(sandbox.execute("error { code = 42 }"), { kind: "runtime", value: { code: 42 } });
  await assert.rejects(sandbox.execute("error 'text'"), { kind: "runtime", value: undefined });
  assert.deepEqual((await sandbox.call("select", 1, { a: null }, 2)).values, [{ a: null }, 2]);
});
