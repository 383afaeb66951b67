// Turns the repository's portable component into core modules and their JavaScript glue.
import { copyFile, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

import { transpile } from "@bytecodealliance/jco";

const component = await readFile("../../host/component/portable.wasm");
const { files } = await transpile(component, { name: "lua", instantiation: "sync" });

// Bundlers find an asset only through a literal URL.
const names = Object.keys(files).filter((name) => name.endsWith(".wasm"));
const cores = names.map((name) => `  "${name}": new URL("./${name}", import.meta.url),\n`);
// A server that compresses them does not say how long they are.
const bytes = names.reduce((sum, name) => sum + files[name].length, 0);
files["cores.js"] = `export const cores = {\n${cores.join("")}};\nexport const coreBytes = ${bytes};\n`;
files["cores.d.ts"] = "export const cores: Record<string, URL>;\nexport const coreBytes: number;\n";

for (const directory of ["generated", "dist"]) await rm(directory, { recursive: true, force: true });
for (const [name, contents] of Object.entries(files)) {
  await mkdir(dirname(`generated/${name}`), { recursive: true });
  await writeFile(`generated/${name}`, contents);
}
for (const name of ["LICENSE", "NOTICE"]) await copyFile(`../../${name}`, name);
