// Times the engines, each figure beside a yardstick from the same run, and beside wasmoon.
// Name sections to run only those: call, text, engine, waits, workloads.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { LuaFactory } from "wasmoon";

import { findBinary } from "./dist/engine/binary.js";
import { Engine, Plugin } from "./dist/engine/index.js";

const ECHO = "function echo(value) return value end";
const WORKLOADS = fileURLToPath(new URL("../../benches/workloads", import.meta.url));
const wasmoon = new LuaFactory();

/** Gives a function that measures the milliseconds for one `work`. */
function timer(work, repeats = 1) {
  return async () => {
    const began = performance.now();
    for (let i = 0; i < repeats; i++) await work();
    return (performance.now() - began) / repeats;
  };
}

/** The sides take turns, so that a busy moment falls on all of them. */
async function medians(turns, ...timers) {
  const sides = timers.map(() => []);
  for (let turn = 0; turn < turns; turn++) {
    for (const [side, measure] of timers.entries()) sides[side].push(await measure());
  }
  return sides.map((times) => times.sort((a, b) => a - b)[turns >> 1]);
}

function row(work, ours, yardstick, theirs, underWasmoon) {
  const show = (ms) => (ms < 1 ? `${(ms * 1000).toFixed(1)} µs` : `${ms.toFixed(1)} ms`);
  console.log(`| ${[work, show(ours), yardstick, show(theirs), (ours / theirs).toFixed(2), show(underWasmoon)].join(" | ")} |`);
}

async function echoes(options) {
  const [engine, lua] = [await Engine.create(options), await wasmoon.createEngine()];
  await engine.execute(ECHO);
  await lua.doString(ECHO);
  return [(value) => engine.call("echo", value), lua.global.get("echo")];
}

async function call() {
  const [echo, wasmoonEcho] = await echoes();
  const cat = spawn("cat");
  let answer;
  cat.stdout.on("data", () => answer());
  const roundTrip = () =>
    new Promise((resolve) => {
      answer = resolve;
      cat.stdin.write("seven");
    });
  const works = [() => echo(7), roundTrip, () => wasmoonEcho(7)];
  const [ours, bare, other] = await medians(21, ...works.map((work) => timer(work, 1000)));
  cat.stdin.end();
  row("A small call", ours, "a round trip to `cat`", bare, other);
}

async function text() {
  const line = 'The quick brown fox said "jump", and the dog did.\n';
  const [echo, wasmoonEcho] = await echoes({ policy: { limits: { memory: "512MiB" } } });
  for (const [megabytes, turns] of Object.entries({ 1: 51, 50: 5 })) {
    const value = line.repeat((megabytes * 1_000_000) / line.length);
    assert.ok((await echo(value)).value === value);
    const works = [() => echo(value), () => JSON.parse(JSON.stringify(value)), () => wasmoonEcho(value)];
    const [ours, theirs, other] = await medians(turns, ...works.map((work) => timer(work)));
    row(`${megabytes} MB of text, in and out`, ours, "a JSON round trip", theirs, other);
  }
}

async function engine() {
  const works = [async () => (await Engine.create()).close(), async () => (await wasmoon.createEngine()).global.close()];
  const [ours, other] = await medians(11, ...works.map((work) => timer(work, 100)));
  row("A new engine", ours, "the target", 1, other);
}

async function waits() {
  const source = "function wait() airsstack.host.sleep(100) end";
  const plugin = await Plugin.create({ source, lifetime: "isolated", functions: { host: { sleep } } });
  const states = await Promise.all(Array.from({ length: 64 }, () => wasmoon.createEngine()));
  for (const lua of states) lua.global.set("sleep", sleep);
  const together = (work) => timer(() => Promise.all(states.map(work)));
  const works = [() => plugin.call("wait"), (lua) => lua.doString("sleep(100):await()")];
  const [ours, other] = await medians(5, ...works.map(together));
  row("64 calls that each wait 100 ms", ours, "the target", 300, other);
}

/** The time in the command's report, which leaves its start out. */
function underCommand(script) {
  const directory = mkdtempSync(join(tmpdir(), "airsl-"));
  const report = join(directory, "report.json");
  execFileSync(findBinary(), ["run", "--report", report, script]);
  const { wall_ms } = JSON.parse(readFileSync(report, "utf8"));
  rmSync(directory, { recursive: true });
  return wall_ms;
}

async function underEngine(source) {
  const engine = await Engine.create();
  await engine.execute(source);
  engine.close();
}

async function underWasmoon(source) {
  const lua = await wasmoon.createEngine();
  await lua.doString(`local print = function() end; ${source}`);
  lua.global.close();
}

async function workloads() {
  const results = [];
  for (const script of readdirSync(WORKLOADS).map((name) => join(WORKLOADS, name))) {
    const source = readFileSync(script, "utf8");
    // Plain Lua has none of the modules.
    if (source.includes("airsstack")) continue;
    const [ours, other] = [underEngine, underWasmoon].map((run) => timer(() => run(source)));
    results.push(await medians(5, ours, () => underCommand(script), other));
  }
  const mean = (side) => Math.exp(results.reduce((sum, times) => sum + Math.log(times[side]), 0) / results.length);
  row(`${results.length} workloads, geometric mean`, mean(0), "the command", mean(1), mean(2));
}

const sections = { call, text, engine, waits, workloads };
console.log("| Work | Time | Against | Its time | Ratio | wasmoon |\n|---|---:|---|---:|---:|---:|");
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections)) await sections[name]();
