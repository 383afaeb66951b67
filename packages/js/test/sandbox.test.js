import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { ConversionError, ExitError, LimitError, LuaRuntimeError, presets, Sandbox, WorkerSandbox } from "airsl-wasm";

import { scratch } from "./support.js";

/** One library call that no instruction limit can end. */
const ENDLESS_MATCH = 'string.find(("a"):rep(200), ("a-"):rep(20) .. "b")';

test("values keep their types on the way in and out", async () => {
  const sandbox = await Sandbox.create();
  assert.deepEqual(sandbox.load("return { same = function(x) return x end, kind = math.type }").value, ["kind", "same"]);
  for (const value of [null, true, -1, 0.5, 2 ** 40, 2n ** 63n - 1n, "é\0", new Uint8Array([255]), [], { a: [{}] }]) {
    assert.deepEqual(sandbox.call("same", value).value, value);
  }
  assert.deepEqual([2 ** 40, 1.5].map((number) => sandbox.call("kind", number).value), ["integer", "float"]);
});

test("a value with no form on the other side is refused", async () => {
  const sandbox = await Sandbox.create();
  const circle = [];
  circle.push(circle);
  assert.throws(() => sandbox.call("type", new Set()), /Set.* has no Lua form/);
  assert.throws(() => sandbox.call("type", 2n ** 63n), /does not fit/);
  assert.throws(() => sandbox.call("type", circle), /contains itself/);
  assert.throws(() => sandbox.eval("return print"), LuaRuntimeError);
  assert.throws(() => sandbox.eval("return { __proto__ = { admin = true } }"), ConversionError);
});

test("globals last until a run is stopped", async () => {
  const sandbox = await Sandbox.create({ instructionLimit: 1000 });
  assert.throws(() => sandbox.execute("kept = 1; error('x')"), LuaRuntimeError);
  assert.equal(sandbox.eval("return kept").value, 1);
  assert.throws(() => sandbox.execute("while true do end"), LimitError);
  assert.equal(sandbox.eval("return kept").value, null);
  assert.throws(() => sandbox.execute("airsstack.proc.exit(4)"), (error) => error instanceof ExitError && error.code === 4);
});

test("a script sees only the variables, input and directories that it is given", async (context) => {
  const path = scratch(context);
  const sandbox = await Sandbox.create({ env: { WHO: "me" }, directories: [{ path, at: "/out", writable: true }] });
  const source = "local a = airsstack; a.fs.write('out/f', a.stdio.read()); a.stdio.error('é'); return a.env.all()";
  const { value, stderr, usage } = sandbox.eval(source, { stdin: "input" });
  assert.deepEqual([value, stderr, readFileSync(`${path}/f`, "utf8")], [{ WHO: "me" }, "é", "input"]);
  assert.ok(usage.instructions > 0 && usage.peakMemory > 0);
  const bare = await Sandbox.create(presets.trusted);
  assert.throws(() => bare.call("airsstack.fs.read", `${path}/f`), { kind: "denied", message: /none are granted/ });
});

test("output stops at its limit, which a script cannot catch", async () => {
  const sandbox = await Sandbox.create({ outputLimit: 5 });
  assert.throws(() => sandbox.execute("while true do pcall(print, 'ab') end"), { kind: "output", stdout: "ab\nab" });
  assert.equal(sandbox.execute("print('full')").stdout, "full\n");
});

test("a stop at the output limit says where the script was and what it had used", async () => {
  const sandbox = await Sandbox.create({ outputLimit: 5 });
  const work = "local kept = ('x'):rep(1 << 20) for _ = 1, 1000 do end\nprint('too long')";
  assert.throws(
    () => sandbox.execute(work),
    ({ line, usage }) => line === 2 && usage.instructions > 1000 && usage.instructions < 1100 && usage.peakMemory > 1 << 20,
  );
});

test("a run can have an instruction limit of its own", async () => {
  const sandbox = await Sandbox.create({ instructionLimit: 100 });
  const loop = "for _ = 1, 1000 do end return 1";
  for (const instructionLimit of [2000, null]) assert.equal(sandbox.eval(loop, { instructionLimit }).value, 1);
  assert.throws(() => sandbox.eval(loop), /limit of 100$/);
  assert.throws(() => sandbox.eval(loop, { instructionLimit: 7 }), /limit of 7$/);
  assert.throws(() => sandbox.eval(loop, { instructionLimit: 0 }), RangeError);
});

test("a host function cannot re-enter its own sandbox", async () => {
  const sandbox = await Sandbox.create({ functions: { host: { again: () => sandbox.eval("return 1") } } });
  assert.throws(() => sandbox.execute("airsstack.host.again()"), /already running/);
});

test("a host function that gives a promise raises in Lua, and its rejection ends nothing", async () => {
  const late = async () => Promise.reject(new Error("late"));
  const sandbox = await Sandbox.create({ functions: { host: { late, rows: () => ({ rows: [late(), late()] }) } } });
  for (const name of ["late", "rows"]) {
    assert.throws(() => sandbox.call(`airsstack.host.${name}`), { kind: "runtime", message: /cannot wait for a promise/ });
  }
  // The runner fails a test during which a rejection goes unhandled.
  await new Promise(setImmediate);
});

test("bad options are refused", async () => {
  await assert.rejects(Sandbox.create({ memoryLimt: 1 }), /unknown option `memoryLimt`/);
  await assert.rejects(Sandbox.create({ instructionLimit: -1 }), RangeError);
  await assert.rejects(Sandbox.create({ functions: { json: { f() {} } } }), /would hide a built-in/);
  await assert.rejects(WorkerSandbox.create({ timeout: NaN }), RangeError);
  await assert.rejects(WorkerSandbox.create({ language: "most" }), /most/);
  await assert.rejects(WorkerSandbox.create({ onOutput: "log" }), /onOutput must be a function/);
});

test("a worker serves calls in turn, with host functions and typed errors", async (context) => {
  const sandbox = await WorkerSandbox.create({ timeout: null, functionsUrl: new URL("functions.js", import.meta.url) });
  context.after(() => sandbox.close());
  const [, run] = await Promise.all([
    sandbox.execute("function sum(n) for i = 1, 5000 do print(i) end return airsstack.host.add(n, 1) end"),
    sandbox.call("sum", 41),
  ]);
  assert.deepEqual([run.value, run.stdout.split("\n").length], [42, 5001]);
  await assert.rejects(sandbox.execute("\nerror('x')"), { name: "LuaRuntimeError", line: 2 });
});

test("a worker reaches its directories, and cannot move or remove one", async (context) => {
  const [a, b] = [scratch(context), scratch(context)];
  writeFileSync(`${a}/f`, "kept");
  const directories = [a, b].map((path) => ({ path, writable: true }));
  const sandbox = await WorkerSandbox.create({ timeout: null, directories });
  context.after(() => sandbox.close());
  await assert.rejects(sandbox.call("airsstack.fs.rename", a, `${b}/moved`), /busy/);
  await assert.rejects(sandbox.call("airsstack.fs.remove_dir", a), /busy/);
  assert.equal((await sandbox.call("airsstack.fs.read", `${a}/f`)).value, "kept");
});

test("a timeout ends a library call, keeps the output and leaves the sandbox usable", async (context) => {
  const sandbox = await WorkerSandbox.create({ timeout: 5000 });
  context.after(() => sandbox.close());
  const script = `for i = 1, 3000 do print(i) end airsstack.stdio.error("last") ${ENDLESS_MATCH}`;
  const stdout = Array.from({ length: 3000 }, (_, index) => `${index + 1}\n`).join("");
  await assert.rejects(sandbox.execute(script), { kind: "timeout", stdout, stderr: "last" });
  assert.equal((await sandbox.eval("return 6 * 7")).value, 42);
});

test("a worker's output arrives whole, however much of it there is", async (context) => {
  const sandbox = await WorkerSandbox.create({ timeout: null });
  context.after(() => sandbox.close());
  for (const count of [500_001, 400_000]) {
    const { stdout } = await sandbox.execute(`airsstack.stdio.write(("aé€z"):rep(${count}))`);
    assert.ok(stdout === "aé€z".repeat(count));
  }
});

test("closing a worker ends its run and refuses later ones", async () => {
  const sandbox = await WorkerSandbox.create({ timeout: null });
  const run = sandbox.execute(ENDLESS_MATCH);
  setImmediate(() => sandbox.close());
  await assert.rejects(run, { name: "SandboxError", message: "the sandbox was closed" });
  await assert.rejects(sandbox.eval("return 1"), /is closed/);
});

test("a worker tells of its download, and of output and usage before the run ends", async () => {
  const expected = Array.from({ length: 2000 }, (_, index) => `${index + 1}é\n`).join("");
  let [heard, download, usage] = ["", [], undefined];
  const closeWhenTold = () => heard === expected && usage && sandbox.close();
  const sandbox = await WorkerSandbox.create({
    timeout: 60_000,
    onDownload: (...sizes) => (download = sizes),
    onOutput: (stream, text) => closeWhenTold((heard += stream === "stdout" ? text : "?")),
    onUsage: (used) => closeWhenTold((usage = used)),
  });
  const run = sandbox.execute(`for _ = 1, 5000 do end for i = 1, 2000 do print(i .. "é") end ${ENDLESS_MATCH}`);
  await assert.rejects(run, { message: "the sandbox was closed", stdout: expected });
  assert.ok(usage.instructions > 5000);
  assert.ok(download[0] > 1 << 20 && download[0] === download[1]);
});

test("a callback that throws ends the run, and the sandbox starts afresh", async (context) => {
  const sandbox = await WorkerSandbox.create({ timeout: null, onOutput: () => assert.fail("no room") });
  context.after(() => sandbox.close());
  await assert.rejects(sandbox.execute(`print("x") ${ENDLESS_MATCH}`), /no room/);
  assert.equal((await sandbox.eval("return 6 * 7")).value, 42);
});

test("a signal gives up the start of a worker, and does nothing later", async (context) => {
  await assert.rejects(WorkerSandbox.create({ signal: AbortSignal.abort(new Error("before")) }), /before/);
  const [during, later] = [new AbortController(), new AbortController()];
  const onDownload = () => during.abort(new Error("during"));
  await assert.rejects(WorkerSandbox.create({ signal: during.signal, onDownload }), /during/);
  const sandbox = await WorkerSandbox.create({ signal: later.signal });
  context.after(() => sandbox.close());
  later.abort();
  assert.equal((await sandbox.eval("return 1")).value, 1);
});
