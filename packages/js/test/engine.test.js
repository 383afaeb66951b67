import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import * as portable from "airsl-wasm";
import { callSignal, charge, ConfigError, Engine, FuelAccount, LimitError, Plugin, PolicyError } from "airsl-wasm/node";

import { findBinary } from "../dist/engine/binary.js";
import { scratch } from "./support.js";

const UNLIMITED = { limits: { instructions: "none" } };
const COUNTER = "local n = 0; return { next = function() n = n + 1; return n end, spin = function() while true do end end }";
const valueOf = async (run) => (await run).value;

/** A promise, and the function that resolves it. */
function latch() {
  let open;
  return [new Promise((resolve) => (open = resolve)), open];
}

test("it has the methods and results of Sandbox, and the whole report", async () => {
  const engine = await Engine.create({ policy: { limits: { timeout: "1m" } } });
  const run = await engine.eval("print(arg[1], airsstack.stdio.read()); return 1, nil, 'x'", { args: ["a"], stdin: "b" });
  assert.deepEqual([run.value, run.values, run.stdout], [1, [1, null, "x"], "a\tb\n"]);
  assert.deepEqual([run.usage.outcome, run.usage.outputBytes, run.usage.limits.timeoutMs], ["ok", 4, 60_000]);
  for (const figure of ["fuel", "instructions", "peakMemory", "wallMs", "hostCalls"]) assert.ok(run.usage[figure] > 0, figure);
  assert.deepEqual((await engine.execute("x = 5; return print")).values, []);
  assert.deepEqual(await valueOf(engine.load("return { add = function(n) return x + n end }")), ["add"]);
  assert.equal(await valueOf(engine.call("add", 2)), 7);
  const partly = await engine.eval("return 1, print");
  assert.equal(partly.value, 1);
  assert.throws(() => partly.values, portable.ConversionError);
  engine.close();
  await assert.rejects(engine.eval("return 1"), /closed/);
});

test("values come back as they went", async () => {
  const engine = await Engine.create();
  await engine.execute("function echo(...) return ... end");
  const values = [2n ** 63n - 1n, 2 ** 40, 0.5, Uint8Array.of(255, 0), [null, 7, null], { a: [] }, `\uFEFF${"é".repeat(2e6)}`];
  assert.deepEqual((await engine.call("echo", ...values, 8, 9, 10)).values, [...values, 8, 9, 10]);
  const keeping = await Engine.create({ keepNulls: true });
  await keeping.execute("function echo(value) return value end");
  assert.deepEqual(await valueOf(keeping.call("echo", { a: null })), { a: null });
});

test("failures have the classes of Sandbox", async () => {
  const engine = await Engine.create({ policy: { limits: { fuel: 5_000_000, output: 10 } } });
  const cases = [
    ["return +", portable.LuaSyntaxError, { kind: "syntax", file: "s.lua", line: 1 }],
    ["print(1)\nerror({ code = 42 })", portable.LuaRuntimeError, { line: 2, value: { code: 42 }, stdout: "1\n" }],
    ["airsstack.env.get('HOME')", portable.DeniedError, { kind: "denied" }],
    ["airsstack.proc.exit(3)", portable.ExitError, { code: 3 }],
    ["while true do end", portable.LimitError, { kind: "fuel", line: 1 }],
    ["print(('x'):rep(20))", portable.LimitError, { kind: "output", stdout: "x".repeat(10) }],
  ];
  for (const [source, Class, fields] of cases) {
    const run = engine.eval(source, { name: "s.lua" });
    await assert.rejects(run, Class);
    await assert.rejects(run, fields);
  }
});

test("policies, tenants and ceilings work as on the command line", async (context) => {
  const root = scratch(context);
  mkdirSync(join(root, "acme"));
  writeFileSync(join(root, "acme/note"), "mine");
  const grant = 'version = 1\n[capabilities]\nfs.read = ["$ROOT/$TENANT"]\n';
  for (const name of ["acme", "ceiling"]) writeFileSync(join(root, `${name}.toml`), grant);
  const terms = { tenant: "acme", variables: { ROOT: root } };
  const engine = await Engine.create({ ...terms, policyDir: root });
  assert.equal(await valueOf(engine.call("airsstack.fs.read", join(root, "acme/note"))), "mine");
  const policy = { capabilities: { fs: { read: [root] } } };
  await assert.rejects(Engine.create({ ...terms, policy, ceiling: join(root, "ceiling.toml") }), /exceeds the ceiling/);
  await assert.rejects(Engine.create({ policy: { limits: { memroy: 1 } } }), PolicyError);
  await assert.rejects(Engine.create({ policy: { limits: { memory: null } } }), ConfigError);
  await assert.rejects(Engine.create({ polcy: "pure" }), /unknown option `polcy`/);
});

test("host functions may wait, reject, charge and call other engines", async () => {
  const [other, requests] = [await Engine.create(), new AsyncLocalStorage()];
  const host = {
    double: async (n) => valueOf(other.eval(`return ${n} * 2`)),
    reject: () => Promise.reject(new Error("no stock")),
    unfit: () => new Date(),
    charge,
    itself: () => engine.eval("return 1"),
    request: () => requests.getStore(),
  };
  const engine = await Engine.create({ functions: { host } });
  const caught = (name) => valueOf(engine.eval(`return tostring(select(2, pcall(airsstack.host.${name})))`));
  assert.equal(await valueOf(engine.call("airsstack.host.double", 21)), 42);
  assert.match(await caught("reject"), /host.reject: no stock/);
  assert.match(await caught("unfit"), /has no Lua form/);
  assert.match(await caught("itself"), /already running/);
  assert.equal(await requests.run("mine", () => caught("request")), "mine");
  assert.ok((await engine.call("airsstack.host.charge", 1e9)).usage.fuel > 1e9);
  await assert.rejects(engine.call("airsstack.host.charge", 1e12), { kind: "fuel" });
  assert.throws(() => charge(1), /only inside a host function/);
});

test("a signal stops the call, and its host function hears of it", async () => {
  const [started, start] = latch();
  const hang = () => new Promise(() => start(callSignal()));
  const engine = await Engine.create({ policy: UNLIMITED, functions: { host: { hang } } });
  const controller = new AbortController();
  const call = engine.call("airsstack.host.hang", { signal: controller.signal });
  const heard = await started;
  controller.abort(new Error("gave up"));
  await assert.rejects(call, /gave up/);
  assert.ok(heard.aborted);
  await assert.rejects(engine.eval("return 1", { signal: controller.signal }), /gave up/);
  const spinning = new AbortController();
  const spin = engine.execute("while true do end", { signal: spinning.signal });
  spinning.abort();
  await assert.rejects(spin, { name: "AbortError" });
  assert.equal(await valueOf(engine.eval("return 1")), 1);
});

test("calls to one engine run in the order that they were made", async () => {
  const engine = await Engine.create({ functions: { host: { wait: async () => null } } });
  await engine.execute("seen = {}; function note(n, _) airsstack.host.wait(); seen[#seen + 1] = n end");
  const numbers = [...Array(50).keys()];
  await Promise.all(numbers.map((n) => engine.call("note", n, "x".repeat(n % 7 ? 1 : 200_000))));
  assert.deepEqual(await valueOf(engine.eval("return seen")), numbers);
});

test("isolated calls wait together", async () => {
  const [allArrived, release] = latch();
  let arrived = 0;
  const meet = () => (++arrived === 64 && release(), allArrived);
  const source = "function meet(n) airsstack.host.meet(); return n end";
  const plugin = await Plugin.create({ source, lifetime: "isolated", functions: { host: { meet } } });
  const numbers = [...Array(64).keys()];
  assert.deepEqual(await Promise.all(numbers.map((n) => valueOf(plugin.call("meet", n)))), numbers);
});

test("a plugin survives a breach and a bad reload", async () => {
  const plugin = await Plugin.create({ source: `print("loading"); ${COUNTER}`, policy: { limits: { instructions: 10_000 } } });
  const next = () => valueOf(plugin.call("next"));
  assert.deepEqual([plugin.loaded.stdout, await next(), await next()], ["loading\n", 1, 2]);
  await assert.rejects(plugin.call("spin"), LimitError);
  await assert.rejects(plugin.reload("return {"), portable.LuaSyntaxError);
  assert.equal(await next(), 1);
  await plugin.reload("return { next = function() return 'new' end }");
  assert.equal(await next(), "new");
});

test("an extension loads from its directory, under its manifest", async () => {
  const extension = new URL("../../../examples/extensions/shipping", import.meta.url);
  const plugin = await Plugin.create({ extension, events: ["quote"] });
  const { value, usage } = await plugin.dispatch("quote", { grams: 1200 });
  assert.deepEqual([value.cents, usage.limits.memory], [790, 4 << 20]);
});

test("an account pays for every call, and stops them when it is empty", async () => {
  const account = new FuelAccount(5_000_000);
  const plugin = await Plugin.create({ source: COUNTER, account });
  const { usage } = await plugin.call("next");
  assert.equal(account.balance, 5_000_000 - plugin.loaded.usage.fuel - usage.fuel);
  await assert.rejects(plugin.call("spin"), { name: "LimitError", kind: "account" });
  assert.equal(account.balance, 0);
  account.refill(1_000_000);
  assert.equal(await valueOf(plugin.call("next")), 1);
  assert.throws(() => account.refill(-1), RangeError);
});

test("output and audit records come while the call runs", async () => {
  const seen = [];
  const engine = await Engine.create({
    onOutput: (...output) => seen.push(output.join(":")),
    audit: ({ operation, target, allowed }) => seen.push(`${operation} ${target} ${allowed}`),
    functions: { host: { seen: () => seen } },
  });
  const { value } = await engine.eval("print('é'); pcall(airsstack.env.get, 'HOME'); return airsstack.host.seen()");
  assert.deepEqual(value, ["stdout:é\n", "env.get HOME false", "host.call host.seen true"]);
  const failing = await Engine.create({ policy: UNLIMITED, audit: () => assert.fail("the log is full") });
  await assert.rejects(failing.execute("pcall(airsstack.env.get, 'HOME'); while true do end"), /the log is full/);
});

test("a plugin's recording replays with no host function", async (context) => {
  const file = join(scratch(context), "calls.rec");
  const source = "function show() print(airsstack.host.answer()) end";
  const plugin = await Plugin.create({ source, record: true, functions: { host: { answer: () => 42 } } });
  await plugin.call("show");
  await plugin.saveRecording(file);
  assert.equal(execFileSync(findBinary(), ["replay", file], { encoding: "utf8" }), "42\n");
});

test("the presets standard and sealed apply", async () => {
  const [standard, sealed] = await Promise.all(["standard", "sealed"].map((policy) => Engine.create({ policy })));
  assert.equal(await valueOf(standard.eval("return require('cjson').encode({ 1 })")), "[1]");
  assert.equal(await valueOf(sealed.eval("return 1 + 1")), 2);
  await assert.rejects(sealed.execute("airsstack.stdio.write('x')"), portable.DeniedError);
});

test("a ceiling lowers the default policy", async (context) => {
  const ceiling = join(scratch(context), "tight.toml");
  await assert.rejects(Engine.create({ ceiling }), PolicyError);
  writeFileSync(ceiling, 'version = 1\n[limits]\nmemory = "2MiB"\n');
  assert.equal((await (await Engine.create({ ceiling })).eval("")).usage.limits.memory, 2 << 20);
});

test("an option of the wrong form is named", async () => {
  const cases = [
    [{ policy: new Map([["extends", "pure"]]) }, /policy cannot be a Map/],
    [{ policy: { limits: new Map([["memory", "1MiB"]]) } }, /policy.limits cannot be a Map/],
    [{ variables: new Map() }, /variables cannot be a Map/],
    [{ functions: { shop: new Map() } }, /functions.shop cannot be a Map/],
    [{ libraries: "lib" }, /libraries must be an array of paths/],
    [{ audit: true }, /audit must be a function/],
  ];
  for (const [options, message] of cases) await assert.rejects(Engine.create(options), message);
  await assert.rejects(async () => portable.Sandbox.create({ env: new Map() }), /env cannot be a Map/);
});

test("a missing signal is not an argument", async () => {
  const engine = await Engine.create();
  assert.equal(await valueOf(engine.call("select", "#", 1, { signal: undefined })), 1);
  assert.equal(await valueOf(engine.call("select", "#", 1, { signal: "red" })), 2);
});

test("an event refuses what JSON would change", async () => {
  const source = "airsstack.ext.on('e', function(value) return value == 'bytes' and { a = '\\xff' } or value end)";
  const plugin = await Plugin.create({ source, events: ["e"] });
  const cases = [
    [{ a: new Map().set(1, "a").set("1", "b") }, /two keys would both become `1` at `a`/, "conversion"],
    [{ a: Uint8Array.of(255) }, /payload.*not UTF-8 at `a`/, "conversion"],
    ["bytes", /not UTF-8 at `a`/, "runtime"],
  ];
  for (const [payload, message, kind] of cases) await assert.rejects(plugin.dispatch("e", payload), { kind, message });
});

test("async callbacks are awaited in order before the call ends", async () => {
  let seen = "";
  const onOutput = async (_, text) => {
    await sleep(text === "1\n" ? 50 : 0);
    seen += text;
  };
  await (await Engine.create({ onOutput })).execute("print(1); print(2); print(3)");
  assert.equal(seen, "1\n2\n3\n");
  const failing = await Engine.create({ audit: () => sleep(50).then(() => assert.fail("the log is full")) });
  await assert.rejects(failing.execute("pcall(airsstack.env.get, 'HOME')"), /the log is full/);
});

test("a signal ends the wait for a callback, and a reload that it came too late for is remembered", async () => {
  let printed = 0;
  const onOutput = () => ++printed === 1 && new Promise(() => undefined);
  const plugin = await Plugin.create({ source: "n = 1", onOutput });
  const controller = new AbortController();
  const reload = plugin.reload("n = 2; print()", { signal: controller.signal });
  while ((await valueOf(plugin.eval("return n"))) !== 2);
  controller.abort();
  await assert.rejects(reload, { name: "AbortError" });
  await plugin.reload();
  assert.equal(await valueOf(plugin.eval("return n")), 2);
});

test("a rejected promise inside a host function's result is a Lua error, and ends nothing", async () => {
  const plain = () => ({ a: Promise.reject(new Error("unheard")) });
  const engine = await Engine.create({ functions: { host: { plain, later: async () => [plain()] } } });
  for (const name of ["plain", "later"]) await assert.rejects(engine.call(`airsstack.host.${name}`), /holds a promise/);
});

test("engines that call each other do not wait for ever", async () => {
  const [both, release] = latch();
  let arrived = 0;
  const ask = async (other) => {
    if (++arrived === 2) release();
    await both;
    return valueOf(engines[other].eval("return 'answered'"));
  };
  const engines = await Promise.all([0, 1].map(() => Engine.create({ functions: { host: { ask } } })));
  const ends = await Promise.allSettled([0, 1].map((n) => valueOf(engines[n].call("airsstack.host.ask", 1 - n))));
  assert.match(ends.find((end) => end.reason).reason.message, /wait for ever/);
  assert.equal(ends.find((end) => end.value).value, "answered");
});

test("what a host function leaves running is a call of its own", async () => {
  const [[waiting, wait], [sent, send]] = [latch(), latch()];
  let later;
  const schedule = () => void (later = waiting.then(() => (send(), engine.eval("return 7"))));
  const engine = await Engine.create({ functions: { host: { schedule, wait: () => (wait(), sent) } } });
  await engine.execute("airsstack.host.schedule(); airsstack.host.wait()");
  assert.equal(await valueOf(later), 7);
});

test("a load cannot wait for a reload of its own plugin", async () => {
  const plugin = await Plugin.create({ source: "", functions: { host: { reload: () => plugin.reload() } } });
  await assert.rejects(plugin.reload("airsstack.host.reload()"), /already running/);
});

test("an absent payload is an empty table, and a null is json.null", async () => {
  const source = "airsstack.ext.on('e', function(p) return p == airsstack.json.null and 'null' or p.n == airsstack.json.null or p end)";
  for (const keepNulls of [false, true]) {
    const plugin = await Plugin.create({ source, events: ["e"], keepNulls });
    assert.deepEqual(await valueOf(plugin.dispatch("e")), {});
    assert.equal(await valueOf(plugin.dispatch("e", null)), "null");
    assert.equal(await valueOf(plugin.dispatch("e", { n: null })), true);
  }
});

test("a property that is undefined is left out", async () => {
  const source = "function show(value) return airsstack.json.encode(value) end airsstack.ext.on('e', show)";
  const plugin = await Plugin.create({ source, events: ["e"], keepNulls: true });
  const order = { coupon: undefined, items: [undefined, { note: undefined }, new Map([["note", undefined]])], paid: null };
  for (const run of [plugin.dispatch("e", order), plugin.call("show", order)]) {
    assert.deepEqual(JSON.parse(await valueOf(run)), { items: [null, {}, {}], paid: null });
  }
});

test("a later result with no JavaScript form fails only values", async () => {
  const engine = await Engine.create();
  for (const n of [2, 20, 70_000]) {
    const run = await engine.eval(`return table.unpack({ { a = 1 }, [${n}] = { __proto__ = 1 } }, 1, ${n})`);
    assert.deepEqual(run.value, { a: 1 });
    assert.throws(() => run.values, { name: "ConversionError", message: new RegExp(`not allowed at .\\[${n}\\]`) });
  }
  await assert.rejects(engine.eval("return { a = { __proto__ = 1 } }, 1"), { name: "ConversionError", message: /the result: .* at `a`/ });
});

test("scripts never get inherited methods, and a module that has no others is refused", async () => {
  class Shop {
    price() {
      return 3;
    }
  }
  const stocked = Object.assign(new Shop(), { stock: 1 });
  for (const functions of [{ shop: new Shop() }, { shop: stocked }, { shop: Object.create({ price() {} }) }, new Shop()]) {
    const refusal = { name: "TypeError", message: /offers no functions.*plain object/ };
    await assert.rejects(Engine.create({ functions }), refusal);
    await assert.rejects(Plugin.create({ source: "", functions }), refusal);
  }
  const shop = Object.assign(new Shop(), { total: (n) => n * shop.price() });
  const engine = await Engine.create({ functions: { shop, empty: {} } });
  assert.deepEqual((await engine.eval("return airsstack.shop.total(2), airsstack.shop.price")).values, [6, null]);
  const sandbox = await portable.Sandbox.create({ functions: { shop: new Shop() } });
  assert.equal(sandbox.eval("return airsstack.shop").value, null);
});
