// Drives the built page in each browser. BROWSERS=chromium picks one. SCREENSHOT=FILE saves the manual's picture.
import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach, describe } from "node:test";

import { keeping } from "./keeping.js";
import { running } from "./running.js";
import { serve } from "./site.js";
import { DESKTOP, launchers, Visitor } from "./visitor.js";

for (const name of process.env.BROWSERS?.split(",") ?? Object.keys(launchers)) {
  describe(name, () => {
    const session = { name };
    const uncaught = [];

    before(async () => {
      session.site = await serve();
      session.browser = await launchers[name]();
    });

    beforeEach(async () => {
      session.site.download = "whole";
      session.you = new Visitor(await session.browser.newPage());
      session.you.page.on("pageerror", (error) => uncaught.push(error.message));
      await session.you.page.setViewport(DESKTOP);
      await session.you.page.goto(session.site.url);
    });

    afterEach(async () => {
      await session.you.page.evaluate(() => localStorage.clear());
      await session.you.page.close();
      assert.deepEqual(uncaught.splice(0), []);
    });

    after(async () => {
      await session.browser?.close();
      session.site?.close();
    });

    running(session);
    keeping(session);
  });
}
