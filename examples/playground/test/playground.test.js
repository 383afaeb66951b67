// Drives the built page. SCREENSHOT=FILE also saves the picture for the manual.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, beforeEach, test } from "node:test";

import { chromium } from "playwright-core";
import { preview } from "vite";

let server, browser, page;

before(async () => {
  server = await preview({ preview: { host: "127.0.0.1", port: 0 } });
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  page = await browser.newPage({ viewport: { width: 1100, height: 480 } });
  page.setDefaultTimeout(120_000);
});

beforeEach(() => page.goto(server.resolvedUrls.local[0]));

after(async () => {
  await browser?.close();
  await server?.close();
});

const text = (id) => page.locator(`#${id}`).textContent();

async function start(sample, timeout = "") {
  if (sample) await page.getByLabel("Sample").selectOption(sample);
  await page.getByLabel("Timeout").fill(timeout);
  await page.getByRole("button", { name: "Run" }).click();
}

async function ending() {
  await page.locator("#run:enabled").waitFor();
  return text("status");
}

test("a script shows its output, result and usage", async () => {
  await start("JSON and regex");
  assert.equal(await ending(), "Finished");
  assert.equal(await text("stdout"), "skipping oops\n");
  assert.deepEqual(JSON.parse(await text("value")), { orders: 3, sum: 62 });
  assert.match(await text("usage"), /^\d+ instructions · \d+ KiB · [\d,]+ ms$/);
});

test("an error points at its line", async () => {
  await start("An error");
  assert.equal(await ending(), "Error");
  assert.match((await page.locator(".cm-lintRange-error").allTextContents()).join(""), /order.price \* order.count/);
  await page.getByRole("button", { name: "Line 2" }).click();
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "return order.price * order.count");
});

for (const [sample, status] of [
  ["Coroutines", "Finished"],
  ["A refused file", "Refused"],
  ["Runaway memory", "Memory limit reached"],
  ["Runaway output", "Output limit reached"],
]) {
  test(`the sample "${sample}" ends with "${status}"`, async () => {
    await start(sample);
    assert.equal(await ending(), status);
  });
}

test("the instruction control sets the limit", async () => {
  await page.getByLabel("Instructions").fill("5000000");
  await start("Runaway loop");
  assert.equal(await ending(), "Instruction limit reached");
  assert.match(await text("message"), /limit of 5000000\n/);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
});

test("a preset sets the language and the limits, and output stays text", async () => {
  await page.getByLabel("Preset").selectOption("pure");
  assert.equal(await page.getByLabel("Memory (MiB)").inputValue(), "16");
  await page.getByLabel("Lua source").fill("print('<b>x</b>', coroutine)");
  await start();
  assert.equal(await ending(), "Finished");
  assert.equal(await text("stdout"), "<b>x</b>\tnil\n");
});

test("the page takes typing while a script spins, and Stop ends it", async () => {
  await start("Runaway pattern");
  await page.getByText("Running…").waitFor();
  await page.getByLabel("Lua source").pressSequentially("-- typed ");
  assert.match(await text("editor"), /-- typed/);
  assert.equal(await text("status"), "Running…");
  await page.getByRole("button", { name: "Stop" }).click();
  assert.equal(await ending(), "Stopped");
});

test("the timeout ends a library call", async () => {
  await start("Runaway pattern", "0.5");
  assert.equal(await ending(), "Timed out");
});
