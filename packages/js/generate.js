// Turns the repository's portable component into core modules and their JavaScript glue.
import { copyFile, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

import { transpile } from "@bytecodealliance/jco";

const component = await readFile("../../host/component/portable.wasm");
const { files } = await transpile(component, { name: "lua", instantiation: "sync" });

// Bundlers find an asset only through a literal URL.
const cores = Object.keys(files)
  .filter((name) => name.endsWith(".wasm"))
  .map((name) => `  "${name}": new URL("./${name}", import.meta.url),\n`);
files["cores.js"] = `export const cores = {\n${cores.join("")}};\n`;
files["cores.d.ts"] = "export const cores: Record<string, URL>;\n";

for (const directory of ["generated", "dist"]) await rm(directory, { recursive: true, force: true });
for (const [name, contents] of Object.entries(files)) {
  await mkdir(dirname(`generated/${name}`), { recursive: true });
  await writeFile(`generated/${name}`, contents);
}
await copyFile("../../LICENSE", "LICENSE");
