// Keeping scripts, and sharing them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync } from "node:zlib";

import { Visitor } from "./visitor.js";

const FIELDS = ["preset", "instructions", "memory", "timeout", "output"];
const SETTINGS = { preset: "pure", instructions: 1234, memory: 16, timeout: null, output: 7 };
const MINE = ["print('mine é')", "pure", "1234", "16", "", "7"];

const state = async (you) => [await you.source(), ...(await Promise.all(FIELDS.map((id) => you.value(id))))];
const saved = (you) => you.page.$$eval("#saved option", (options) => options.map((option) => option.value));
const fragment = (draft) => `#script1=${deflateSync(JSON.stringify(draft)).toString("base64url")}`;

async function writeMine(you) {
  await you.write(MINE[0]);
  await you.page.select("#preset", "pure");
  for (const [id, text] of Object.entries({ instructions: "1234", timeout: "", output: "7" })) await you.fill(id, text);
}

export function keeping(session) {
  test("the script and settings outlast a reload, going back, and picking a sample", async () => {
    const { you, site } = session;
    await writeMine(you);
    await you.page.reload();
    assert.deepEqual(await state(you), MINE);
    await you.page.goto(`${site.url}elsewhere`);
    await you.page.evaluate(() => history.back());
    await you.page.waitForSelector(".cm-line");
    assert.deepEqual(await state(you), MINE);

    await you.pick("Coroutines");
    assert.match(await you.source(), /fibonacci/);
    await you.write("-- another");
    await you.pick("Script 1");
    assert.deepEqual([await state(you), await saved(you)], [MINE, ["Script 1", "Script 2"]]);
    you.page.once("dialog", (dialog) => dialog.accept());
    await you.click("delete");
    await you.waitFor("saved", /^Script 2$/);
  });

  test("a link brings the script and settings, runs nothing and replaces nothing", async () => {
    const { you, site } = session;
    await writeMine(you);
    await you.click("share");
    await you.waitFor("notice-text", /holds the script/);
    const link = await you.value("link");
    await you.write("-- later work");
    await you.fill("memory", "3");
    for (const visit of ["first", "second"]) {
      await you.page.goto(`${site.url}elsewhere`);
      await you.page.goto(link);
      await you.waitFor("notice-text", /came from a link/);
      assert.deepEqual([await state(you), await you.text("status")], [MINE, "Ready"], visit);
    }
    assert.deepEqual(await saved(you), ["Script 1", "Shared script 1"]);
    await you.pick("Script 1");
    assert.deepEqual([await you.source(), await you.value("memory")], ["-- later work", "3"]);
  });

  test("a bad link is refused with the reason, and changes nothing", async () => {
    const { you } = session;
    await writeMine(you);
    const good = { source: "return 1", settings: SETTINGS };
    for (const [hash, reason] of [
      [fragment(good).slice(0, -3), /damaged/],
      [fragment({ ...good, source: " ".repeat(1 << 20) }), /at most 512 KiB/],
      [fragment({ ...good, settings: { ...SETTINGS, output: null } }), /damaged/],
      ["#script2=abc", /newer version/],
      [fragment({ ...good, settings: { ...SETTINGS, preset: "toString" } }), /damaged/],
    ]) {
      await you.page.evaluate((hash) => void (location.hash = hash), hash);
      await you.waitFor("notice-text", reason);
    }
    assert.deepEqual([await state(you), await saved(you)], [MINE, ["Script 1"]]);
  });

  test("two tabs that edit one script keep both versions", async () => {
    const { you, browser, site } = session;
    await you.write("-- start");
    const other = new Visitor(await browser.newPage());
    await other.page.goto(site.url);
    await other.write("-- theirs");
    await other.page.close();
    await you.page.bringToFront();
    await you.page.waitForFunction(() => Object.values(localStorage).some((text) => text.includes("theirs")));
    await you.write("-- ours");
    assert.equal(await you.value("script"), "Script 2");
    await you.pick("Script 1");
    assert.equal(await you.source(), "-- theirs");
  });

  test("when storage is full the page keeps the script, and warns for as long as leaving would lose it", async () => {
    const { you } = session;
    await you.page.evaluate(() => {
      Storage.prototype.setItem = () => {
        throw new DOMException("full", "QuotaExceededError");
      };
    });
    const leave = () => !dispatchEvent(new Event("beforeunload", { cancelable: true }));
    const warnings = async () => ({ isShown: await you.isShown("unstored"), asksOnLeaving: await you.page.evaluate(leave) });
    await you.pick("Coroutines");
    assert.deepEqual(await warnings(), { isShown: false, asksOnLeaving: false });
    await you.write("-- precious");
    // Neither another script nor another notice takes the warning's place.
    await you.pick("Coroutines");
    await you.click("share");
    await you.waitFor("notice-text", /holds the script/);
    assert.deepEqual(await warnings(), { isShown: true, asksOnLeaving: true });
    await you.pick("Script 1");
    assert.equal(await you.source(), "-- precious");
    you.page.once("dialog", (dialog) => dialog.accept());
    await you.click("delete");
    await you.waitFor("saved", /^$/);
    assert.deepEqual(await warnings(), { isShown: false, asksOnLeaving: false });
  });
}
