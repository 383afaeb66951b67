import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { Sandbox } from "airsl-wasm";

import { host } from "./functions.js";
import { scratch, shared, sharedJson } from "./support.js";

for (const [name, expected] of Object.entries(sharedJson("cases.json"))) {
  test(`the shared case ${name} passes`, async (context) => {
    const root = scratch(context);
    cpSync(shared("files"), root, { recursive: true, verbatimSymlinks: true });
    mkdirSync(`${root}/rw`);
    const sandbox = await Sandbox.create({
      language: expected.language,
      features: expected.features,
      memoryLimit: expected.memory,
      instructionLimit: expected.instructions,
      functions: { host },
      directories: [{ path: `${root}/ro` }, { path: `${root}/rw`, writable: true }],
    });
    const run = () => sandbox.eval(readFileSync(shared(`cases/${name}.lua`)), { name: "case.lua", args: [root] });
    const stdout = expected.stdout ?? "";
    if (expected.error) {
      assert.throws(run, { kind: expected.error, line: expected.line, stdout });
      assert.throws(run, ({ message }) => message.includes(expected.message));
    } else {
      const ran = run();
      assert.deepEqual([ran.value, ran.stdout], [expected.value, stdout]);
    }
  });
}
