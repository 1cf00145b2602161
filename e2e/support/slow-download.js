// A download that ends when the test says so.

import http from "node:http";
import { listen } from "./web.js";

/** @param {import("./sandbox.js").Sandbox} box */
export async function slowDownload(box) {
  // Chrome starts a download only when it has enough bytes to tell the type.
  const half = "x".repeat(100_000);
  /** @type {http.ServerResponse[]} */
  const responses = [];
  const server = http.createServer((_, response) => {
    response.writeHead(200, { "content-disposition": "attachment; filename=slow.bin" }).write(half);
    responses.push(response);
  });
  const port = await listen(box, server);
  return {
    url: `http://127.0.0.1:${port}/`,
    content: half + half,
    finish() {
      for (const response of responses.splice(0)) response.end(half);
    },
  };
}
