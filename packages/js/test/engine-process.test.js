// The worker as a process: how it is found, how it dies, and that it holds nobody up.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Engine, FuelAccount, Plugin, WorkerError } from "airsl-wasm/node";

/** This process has no other child while its tests run. */
const workerId = () => Number(readFileSync(`/proc/self/task/${process.pid}/children`, "utf8"));

function runProgram(body, env = {}, flags = []) {
  const program = `import { Engine } from "airsl-wasm/node"; ${body}`;
  const options = { encoding: "utf8", env: { ...process.env, ...env }, timeout: 120_000 };
  return spawnSync(process.execPath, [...flags, "--input-type=module", "-e", program], options);
}

test("when the worker dies, its calls fail and the next call starts another", async () => {
  const account = new FuelAccount(50_000_000);
  const kill = () => new Promise(() => process.kill(workerId(), "SIGKILL"));
  const plugin = await Plugin.create({ source: "n = 1", account, functions: { host: { kill } } });
  const engine = await Engine.create();
  await Promise.all([plugin.reload("n = 2"), engine.execute("n = 3")]);
  await assert.rejects(plugin.call("airsstack.host.kill"), (error) => error instanceof WorkerError && /SIGKILL/.test(error));
  const before = account.balance;
  const runs = await Promise.all([plugin.eval("return n"), plugin.eval("return n"), engine.eval("return n")]);
  assert.deepEqual(runs.map((run) => run.value), [2, 2, null]);
  assert.ok(account.balance < before);
  await assert.rejects(plugin.execute("while true do end"), { kind: "account" });
  assert.equal(account.balance, 0);
});

test("a new worker has no recording, and closing stops the load that it began", async () => {
  let loads = 0;
  const kill = () => new Promise(() => process.kill(workerId(), "SIGKILL"));
  const load = () => ++loads === 2 && new Promise(() => plugin.close());
  const plugin = await Plugin.create({ source: "airsstack.host.load()", record: true, functions: { host: { kill, load } } });
  await assert.rejects(plugin.call("airsstack.host.kill"), WorkerError);
  await assert.rejects(plugin.saveRecording("/nowhere/calls.rec"), /the recording was lost/);
  await assert.rejects(plugin.eval(""), { kind: "cancelled" });
});

test("a call keeps Node running, and an open engine does not", () => {
  const { status, stdout } = runProgram(`Engine.create().then((e) => e.eval("return 7")).then((run) => console.log(run.value))`);
  assert.deepEqual([status, stdout], [0, "7\n"]);
});

test("engines that are collected give their places back", () => {
  const body = `for (let i = 1; i <= 2500; i++) { await Engine.create(); if (i % 250 === 0) gc(); }`;
  const { status, stderr } = runProgram(body, {}, ["--expose-gc"]);
  assert.deepEqual([status, stderr], [0, ""]);
});

test("a command that is missing or wrong is named", () => {
  const body = `await Engine.create().catch((error) => console.log(error.name, error.message))`;
  const complaint = (env) => runProgram(body, env).stdout;
  assert.match(complaint({ AIRSL_WASM_BIN: "", PATH: "/nowhere" }), /^WorkerError cannot find the airsl-wasm command/);
  assert.match(complaint({ AIRSL_WASM_BIN: "/nowhere/airsl" }), /^WorkerError cannot start `\/nowhere\/airsl`/);
  assert.match(complaint({ AIRSL_WASM_BIN: "false" }), /^WorkerError the worker \(`false`\) exited with code 1/);
});
