import { readFileSync } from "node:fs";

/** The page holds the interpreter, whose licences must go wherever it does. */
const notices = {
  name: "notices",
  generateBundle() {
    for (const fileName of ["LICENSE", "NOTICE"]) {
      this.emitFile({ type: "asset", fileName, source: readFileSync(new URL(`../../${fileName}`, import.meta.url)) });
    }
  },
};

export default {
  // So that the built page works from any directory of any static server.
  base: "./",
  build: { license: { fileName: "bundled-licenses.md" } },
  plugins: [notices],
  worker: { format: "es" },
  server: { fs: { allow: [".", "../../packages/js"] } },
};
