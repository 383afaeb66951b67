// A plain static server for the built page, whose download of the interpreter can be made to go wrong.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm" };

export async function serve() {
  const server = createServer(async (request, response) => {
    const path = request.url === "/" ? "/index.html" : new URL(request.url, site.url).pathname;
    const body = await readFile(new URL(`../dist${path}`, import.meta.url)).catch(() => undefined);
    const download = path.endsWith(".wasm") ? site.download : "whole";
    if (!body || download === "missing") return response.writeHead(404, { "content-type": "text/html" }).end("<p>Not found");
    response.writeHead(200, { "content-type": TYPES[extname(path)], "cache-control": "no-cache" });
    if (download === "stalled") response.write(body.subarray(0, 1_000_000));
    else response.end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const site = {
    url: `http://127.0.0.1:${server.address().port}/`,
    /** Or "stalled", or "missing". */
    download: "whole",
    close: () => server.close().closeAllConnections(),
  };
  return site;
}
