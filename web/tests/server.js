// A static server on the loopback address, which can be made to misbehave.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

/**
 * Serves `folders`, by the paths that they stand at. `requests` lists the names that were asked for.
 * A function in `tamper`, by a file's name, gets its bytes and the response, and sends what it likes.
 */
export async function serve(folders) {
  const [requests, tamper] = [[], new Map()];
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const prefix = Object.keys(folders).find((prefix) => path.startsWith(prefix));
    const name = path.slice(prefix?.length);
    requests.push(name);
    response.setHeader("Access-Control-Allow-Origin", "*");
    const body = prefix && (await readFile(join(folders[prefix], name)).catch(() => undefined));
    if (!body) return response.writeHead(404).end();
    response.setHeader("Content-Type", TYPES[extname(name)] ?? "application/octet-stream");
    if (tamper.has(name)) tamper.get(name)(body, response);
    else response.end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, requests, tamper, close };
}
