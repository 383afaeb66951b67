import { LuaError, presets, WorkerSandbox, type ErrorKind, type Output, type Usage, type Value } from "airsl-wasm";

import { Editor } from "./editor.js";
import { samples } from "./samples.js";

const SCRIPT_NAME = "playground.lua";
const MIB = 1 << 20;
/** More text than this would make the page slow to lay out. */
const SHOWN_BYTES = 64 << 10;

const HEADINGS: Partial<Record<ErrorKind, string>> = {
  syntax: "Syntax error",
  runtime: "Error",
  denied: "Refused",
  exit: "Exited",
  conversion: "Error",
  instructions: "Instruction limit reached",
  memory: "Memory limit reached",
  output: "Output limit reached",
  timeout: "Timed out",
};

const byId = <T = HTMLElement>(id: string) => document.getElementById(id) as T;
const input = (id: string) => byId<HTMLInputElement>(id);
const show = (id: string, text: string) => (byId(id).textContent = text);

const form = byId<HTMLFormElement>("controls");
const sample = byId<HTMLSelectElement>("sample");
const preset = byId<HTMLSelectElement>("preset");
const editor = new Editor(byId("editor"), () => form.requestSubmit());

const chosenPreset = () => presets[preset.value as keyof typeof presets];

function limit(id: string, unit: number): number | null {
  return input(id).value === "" ? null : Math.round(input(id).valueAsNumber * unit);
}

function applyPreset(): void {
  const { instructionLimit, memoryLimit } = chosenPreset();
  input("instructions").value = String(instructionLimit ?? "");
  input("memory").value = memoryLimit === null ? "" : String(memoryLimit / MIB);
}

function applySample(): void {
  editor.text = samples[sample.value] ?? "";
  reset("Ready");
}

function reset(status: string): void {
  show("status", status);
  for (const id of ["usage", "stdout", "stderr", "value"]) show(id, "");
  byId("error").hidden = true;
  editor.mark(undefined);
}

function showOutput({ stdout, stderr, usage }: Output & { usage?: Usage }, started: number): void {
  show("stdout", stdout);
  show("stderr", stderr);
  const count = (number: number) => Math.round(number).toLocaleString("en");
  const parts = usage ? [`${count(usage.instructions)} instructions`, `${count(usage.peakMemory / 1024)} KiB`] : [];
  show("usage", [...parts, `${count(performance.now() - started)} ms`].join(" · "));
}

function showValue(value: Value): void {
  // JSON has no form for a `Map`, nor for these numbers.
  const spell = (_: string, item: unknown) => {
    if (item instanceof Map) return [...item];
    return typeof item === "bigint" || (typeof item === "number" && !Number.isFinite(item)) ? String(item) : item;
  };
  const text = value === null ? "" : JSON.stringify(value, spell, 2);
  show("value", text.length > SHOWN_BYTES ? `${text.slice(0, SHOWN_BYTES)}…` : text);
}

function showError(error: unknown): void {
  const failed = error instanceof LuaError ? error : undefined;
  const message = error instanceof Error ? error.message : String(error);
  const line = failed?.file === SCRIPT_NAME ? failed.line : undefined;
  show("status", (failed && HEADINGS[failed.kind]) ?? "Failed");
  show("message", [message, failed?.traceback ?? ""].join("\n").trimEnd());
  byId("error").hidden = false;
  byId("line").hidden = line === undefined;
  if (line === undefined) return;
  show("line", `Line ${line}`);
  byId("line").onclick = () => editor.select(line);
  editor.mark(line, message);
}

function setRunning(running: boolean): void {
  byId<HTMLButtonElement>("run").disabled = sample.disabled = running;
  byId<HTMLButtonElement>("stop").disabled = true;
}

async function run(): Promise<void> {
  let [started, stopped] = [0, false];
  let sandbox: WorkerSandbox | undefined;
  reset("Starting…");
  setRunning(true);
  try {
    sandbox = await WorkerSandbox.create({
      language: chosenPreset().language,
      instructionLimit: limit("instructions", 1),
      memoryLimit: limit("memory", MIB),
      timeout: limit("timeout", 1000),
      outputLimit: SHOWN_BYTES,
    });
    byId<HTMLButtonElement>("stop").disabled = false;
    byId("stop").onclick = () => {
      stopped = true;
      sandbox?.close();
    };
    show("status", "Running…");
    started = performance.now();
    const ran = await sandbox.eval(editor.text, { name: SCRIPT_NAME });
    showOutput(ran, started);
    showValue(ran.value);
    show("status", "Finished");
  } catch (error) {
    if (error instanceof LuaError) showOutput(error, started);
    if (stopped) show("status", "Stopped");
    else showError(error);
  } finally {
    sandbox?.close();
    setRunning(false);
  }
}

sample.append(...Object.keys(samples).map((name) => new Option(name)));
preset.append(...Object.keys(presets).map((name) => new Option(name)));
preset.value = "confined";
sample.onchange = applySample;
preset.onchange = applyPreset;
form.onsubmit = (event) => {
  event.preventDefault();
  if (!byId<HTMLButtonElement>("run").disabled) void run();
};
applyPreset();
applySample();
