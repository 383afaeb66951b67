import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");

test("the built page carries the licences of what it holds", () => {
  for (const name of ["LICENSE", "NOTICE"]) assert.equal(read(`../dist/${name}`), read(`../../../${name}`));
  assert.match(read("../dist/bundled-licenses.md"), /^## @codemirror\/view .*\n\nMIT License/m);
});
