// Running a script, and what is shown of it.
import assert from "node:assert/strict";
import { test } from "node:test";

import { PHONE } from "./visitor.js";

const HANG = 'string.find(("a"):rep(200), ("a-"):rep(20) .. "b")';
const EXACT_USAGE = /^[\d,]+ instructions · [\d,]+ KiB · [\d,]+ ms$/;

export function running(session) {
  /** The script runs with no timeout, so that a slow machine changes nothing. */
  const scenario = (title, body) =>
    test(title, async () => {
      await session.you.fill("timeout", "");
      await body(session.you);
    });

  scenario("each sample ends as it is meant to, with its usage", async (you) => {
    assert.equal(await you.run(), "Finished");
    assert.deepEqual([await you.text("stdout"), await you.text("value")], ["skipping oops\n", "{ orders = 3, sum = 62.0 }"]);
    await you.fill("instructions", "5000000");
    for (const [sample, status] of [
      ["Coroutines", "Finished"],
      ["A refused file", "Refused"],
      ["Runaway memory", "Memory limit reached"],
      ["Runaway loop", "Instruction limit reached"],
    ]) {
      await you.pick(sample);
      assert.equal(await you.run(), status);
      assert.match(await you.text("usage"), EXACT_USAGE);
    }
    assert.match(await you.text("message"), /limit of 5000000\n[^]*playground.lua:8: in main chunk$/);
    if (process.env.SCREENSHOT && session.name === "chromium") await you.page.screenshot({ path: process.env.SCREENSHOT });
  });

  scenario("each preset says what it has, and has it", async (you) => {
    for (const [preset, about, memory, has] of [
      ["pure", /base functions/, "16", "false, false, false"],
      ["confined", /coroutine/, "64", "true, false, false"],
      ["standard", /load, require and debug/, "64", "true, true, true"],
      ["trusted", /except debug/, "", "true, true, false"],
    ]) {
      await you.page.select("#preset", preset);
      assert.match(await you.text("about"), about);
      assert.equal(await you.value("memory"), memory);
      await you.run("print('<b>x</b>') return coroutine ~= nil, load ~= nil, debug ~= nil");
      assert.deepEqual([await you.text("stdout"), await you.text("value")], ["<b>x</b>\n", has]);
    }
  });

  scenario("all output shows while a script hangs, the editor takes typing, and Stop gives the usage", async (you) => {
    await you.write(`for i = 1, 2000 do print(i, "é") end airsstack.stdio.error("last")\n${HANG}\n`);
    await you.click("run");
    await you.waitFor("stderr", /^last$/);
    const expected = Array.from({ length: 2000 }, (_, index) => `${index + 1}\té\n`).join("");
    assert.equal(await you.text("stdout"), expected);
    await you.page.type(".cm-content", "-- typed");
    assert.match(await you.source(), /-- typed/);
    assert.equal(await you.text("status"), "Running…");
    await you.click("stop");
    assert.equal(await you.ending(), "Stopped");
    assert.equal(await you.text("stdout"), expected);
    assert.match(await you.text("usage"), /^1\d,\d{3} instructions · \d+ KiB at the last output · [\d,]+ ms$/);
  });

  scenario("the timeout ends a library call, and keeps the output", async (you) => {
    await you.fill("timeout", "5");
    assert.equal(await you.run(`for i = 1, 2000 do print(i) end ${HANG}`), "Timed out");
    assert.match(await you.text("stdout"), /\n1999\n2000\n$/);
    assert.match(await you.text("usage"), /instructions/);
  });

  scenario("the output limit is a setting, and reaching it gives the line and the usage", async (you) => {
    await you.pick("Runaway output");
    await you.fill("output", "2");
    assert.equal(await you.run(), "Output limit reached");
    assert.deepEqual([(await you.text("stdout")).length, await you.text("line")], [2048, "Line 2"]);
    assert.match(await you.text("usage"), EXACT_USAGE);
  });

  scenario("results are written as Lua would write them", async (you) => {
    const cases = [
      ["1, 2, 3", "1, 2, 3"],
      ["1.0, -0.0, 1e100, math.maxinteger", "1.0, -0.0, 1e+100, 9223372036854775807"],
      ['("é"):sub(1, 1), "é\\0\\n1\\"", ""', '"\\195", "é\\000\\n1\\"", ""'],
      ['"\\u{202e}a\\u{feff}\\u{85}\\u{2066}\\u{2014}"', '"\\u{202E}a\\u{FEFF}\\u{85}\\u{2066}—"'],
      ["{ 1, f = print }", "{ 1, f = function: ADDRESS }"],
      ['{ [5] = 1, ["end"] = 2, b = {}, [true] = 3 }', '{ [true] = 3, [5] = 1, b = {}, ["end"] = 2 }'],
      ["loop", "{ <cycle> }"],
      ['setmetatable({}, { __tostring = function() return "mine" end })', "mine"],
      ["airsstack.json.null, nil", "airsstack.json.null, nil"],
    ];
    // Neither a low limit nor a script that spoils the libraries keeps them from being written.
    await you.fill("instructions", "200");
    const spoil = "local loop = {} loop[1] = loop string.gsub, table.concat, tostring = nil";
    assert.equal(await you.run(`${spoil}\nreturn ${cases.map(([source]) => source).join(",\n")}`), "Finished");
    assert.equal((await you.text("value")).replace(/0x\w+/, "ADDRESS"), cases.map(([, shown]) => shown).join(", "));
  });

  scenario("a huge result is cut in the sandbox", async (you) => {
    assert.equal(await you.run('return ("\\255"):rep(20 << 20)'), "Finished");
    assert.match(await you.text("value"), /^"(\\255){60000,65536}"… \(20971520 bytes in all\)$/);
    // No machine could write out all of this one.
    assert.equal(await you.run("local t = {} for _ = 1, 60 do t = { t, t } end return t"), "Finished");
    const shown = await you.text("value");
    assert.ok(shown.length < 200_000 && shown.endsWith("\n  …,\n}"), shown.slice(-100));
  });

  scenario("Stop ends a __tostring that hangs, and does not call the run finished", async (you) => {
    await you.write(`return setmetatable({}, { __tostring = function() print("spelling") ${HANG} end })`);
    await you.click("run");
    await you.waitFor("stdout", /spelling/);
    await you.click("stop");
    assert.deepEqual([await you.ending(), await you.text("value")], ["Stopped", ""]);
  });

  scenario("errors read as they would for a file", async (you) => {
    for (const [source, message, line] of [
      ["print(1)\nend print(2) do", "playground.lua:2: <eof> expected near 'end'", "Line 2"],
      ["#!/usr/bin/lua\nerror('top', 2)", "top\n\t[C]: in function 'error'\n\tplayground.lua:2: in main chunk", "Line 2"],
    ]) {
      await you.run(source);
      assert.deepEqual([await you.text("message"), await you.text("line"), await you.text("stdout")], [message, line, ""]);
    }
    await you.run("coroutine.wrap(function()\nerror('inside')\nend)()");
    assert.equal(await you.text("line"), "Line 2");
  });

  scenario("the line's button follows its mark through edits", async (you) => {
    await you.pick("An error");
    assert.equal(await you.run(), "Error");
    assert.equal(await you.text("line"), "Line 2");
    await you.page.focus(".cm-content");
    await you.press("Control", "Home");
    await you.page.keyboard.type("-- one\n-- two\n");
    assert.equal(await you.text("line"), "Line 4");
    const marked = await you.page.$$eval(".cm-lintRange-error", (marks) => marks.map((mark) => mark.textContent).join(""));
    await you.click("line");
    const selected = await you.page.evaluate(() => getSelection().toString());
    assert.deepEqual([marked, selected], Array(2).fill("return order.price * order.count"));
    await you.press("Backspace");
    assert.equal(await you.isShown("line"), false);
  });

  test("on a phone the result is in view, and a flood scrolls inside it", async () => {
    const { you } = session;
    await you.page.setViewport(PHONE);
    await you.page.reload();
    await you.run("for i = 1, 3000 do print(i) end return 'done'");
    const seen = await you.page.evaluate(() => {
      const { scrollWidth, scrollHeight } = document.documentElement;
      const isInView = (id) => {
        const { left, right, top, bottom } = document.getElementById(id).getBoundingClientRect();
        return document.elementFromPoint((left + right) / 2, (top + bottom) / 2)?.closest(`#${id}`) != null;
      };
      const hidden = ["run", "stop", "editor", "status", "value"].filter((id) => !isInView(id));
      return { width: scrollWidth, height: scrollHeight, hidden, scrolls: document.getElementById("streams").scrollTop > 10_000 };
    });
    assert.deepEqual(seen, { ...PHONE, hidden: [], scrolls: true });
  });

  scenario("a download that stalls shows its progress, and can be stopped and tried again", async (you) => {
    session.site.download = "stalled";
    await you.click("run");
    await you.page.waitForSelector("#stalled", { visible: true });
    await you.waitFor("usage", /^1\.0 of \d\.\d MB$/);
    assert.ok((await you.isShown("progress")) && (await you.value("progress")) > 0.1);
    await you.click("stop");
    assert.equal(await you.ending(), "Stopped");
    session.site.download = "missing";
    assert.equal(await you.run(), "Failed");
    assert.match(await you.text("message"), /status 404/);
    session.site.download = "whole";
    assert.equal(await you.run(), "Finished");
  });

  scenario("the keyboard's focus stays where it was", async (you) => {
    await you.pick("Runaway pattern");
    await you.page.focus("#run");
    await you.press("Enter");
    await you.waitFor("stdout", /matching/);
    assert.equal(await you.focused(), "run");
    await you.press("Tab");
    await you.press("Enter");
    assert.deepEqual([await you.ending(), await you.focused()], ["Stopped", "stop"]);

    await you.write("error()");
    await you.press("Control", "Enter");
    assert.deepEqual([await you.ending(), await you.focused(), await you.source()], ["Error", "Lua source", "error()"]);
    // This button goes away when a run starts.
    await you.page.focus("#line");
    await you.press("Control", "Enter");
    assert.deepEqual([await you.ending(), await you.focused()], ["Error", "run"]);
  });

  scenario("opening another script ends the run, and shows nothing of it", async (you) => {
    await you.pick("Runaway pattern");
    await you.click("run");
    await you.waitFor("stdout", /matching/);
    await you.pick("Coroutines");
    assert.deepEqual([await you.ending(), await you.text("stdout")], ["Ready", ""]);
  });
}
