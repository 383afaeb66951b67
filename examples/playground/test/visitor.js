// What a visitor does with the page.
import { execFileSync } from "node:child_process";

import puppeteer from "puppeteer-core";

export const DESKTOP = { width: 1100, height: 560 };
export const PHONE = { width: 360, height: 640 };

const onPath = (name) => execFileSync("which", [name], { encoding: "utf8" }).trim();

// The optimising compilers are off: they would take most of the tests' time, and no script here is long.
export const launchers = {
  chromium: () =>
    puppeteer.launch({
      executablePath: process.env.CHROMIUM ?? onPath("chromium"),
      args: ["--disable-gpu", "--disable-quic", "--js-flags=--liftoff-only", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
    }),
  firefox: () =>
    puppeteer.launch({
      browser: "firefox",
      executablePath: process.env.FIREFOX ?? onPath("firefox-esr"),
      extraPrefsFirefox: { "javascript.options.wasm_optimizingjit": false },
    }),
};

export class Visitor {
  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(60_000);
  }

  text(id) {
    return this.page.$eval(`#${id}`, (element) => element.textContent);
  }

  value(id) {
    return this.page.$eval(`#${id}`, (element) => element.value);
  }

  isShown(id) {
    return this.page.$eval(`#${id}`, (element) => element.checkVisibility());
  }

  /** For a script that is short enough for the editor to draw all of it. */
  source() {
    return this.page.$$eval(".cm-line", (lines) => lines.map((line) => line.textContent).join("\n"));
  }

  focused() {
    return this.page.evaluate(() => document.activeElement.id || document.activeElement.ariaLabel);
  }

  async waitFor(id, pattern) {
    const matches = (id, source) => new RegExp(source).test(document.getElementById(id).textContent);
    await this.page.waitForFunction(matches, { polling: 50 }, id, pattern.source);
  }

  click(id) {
    return this.page.click(`#${id}`);
  }

  /** Such as `press("Control", "Enter")`. */
  async press(...keys) {
    for (const key of keys) await this.page.keyboard.down(key);
    for (const key of keys.reverse()) await this.page.keyboard.up(key);
  }

  pick(name) {
    return this.page.select("#script", name);
  }

  async fill(id, text) {
    await this.page.$eval(`#${id}`, (input) => (input.focus(), input.select()));
    await (text === "" ? this.press("Backspace") : this.page.keyboard.type(text));
  }

  /** As a paste, because the editor closes the brackets that are typed. */
  async write(source) {
    await this.page.focus(".cm-content");
    await this.press("Control", "a");
    const paste = (editor, text) => {
      const event = new Event("paste", { bubbles: true, cancelable: true });
      editor.dispatchEvent(Object.assign(event, { clipboardData: { getData: () => text } }));
    };
    await this.page.$eval(".cm-content", paste, source);
  }

  /** Waits for the run to end, and gives its status. */
  async ending() {
    await this.page.waitForFunction(() => document.getElementById("run").ariaDisabled === "false", { polling: 50 });
    return this.text("status");
  }

  async run(source) {
    if (source !== undefined) await this.write(source);
    await this.click("run");
    return this.ending();
  }
}
