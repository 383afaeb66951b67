import { mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** A path among the cases that every host runs. */
export const shared = (name) => fileURLToPath(new URL(`../../../tests/hosts/${name}`, import.meta.url));

export const sharedJson = (name) => JSON.parse(readFileSync(shared(name), "utf8"));

/** A directory that lasts as long as the test. */
export function scratch(context) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "airsl-")));
  context.after(() => rmSync(root, { recursive: true }));
  return root;
}
