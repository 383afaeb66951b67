import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";

import { sharedJson } from "./support.js";

const packed = process.env.AIRSL_PACKED;

for (const { args, stdin = "", code, stdout = "", stderr } of sharedJson("packed.json")) {
  test(`a packed script runs under jco with ${args}`, () => {
    assert.ok(packed, "run this through packages/check, which packs the script");
    const ran = spawnSync("jco", ["run", packed, ...args], { input: stdin, encoding: "utf8" });
    assert.deepEqual([ran.status, ran.stdout], [code, stdout], ran.stderr);
    assert.ok(ran.stderr.includes(stderr), ran.stderr);
    assert.doesNotMatch(ran.stderr, /ComponentError/);
  });
}
