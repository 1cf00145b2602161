// A loopback stand-in for the web. Chrome reaches it under any name, over HTTP, HTTPS and WebSockets.

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";
import { WebSocketServer } from "ws";
import { OFFLINE_FLAGS } from "./sandbox.js";

/** @typedef {{ host: string, path: string, query: URLSearchParams, cookie: string }} Hit */

/**
 * Listens on a free loopback port until the sandbox closes, and gives the port.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {http.Server} server
 */
export async function listen(box, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  box.defer(() => server.close().closeAllConnections());
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/**
 * A self-signed certificate for 127.0.0.1, and its key.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function certificate(box) {
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => path.join(box.dir, name));
  const kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-addext", "subjectAltName=IP:127.0.0.1"];
  await box.output("openssl", ["req", "-x509", ...kind, "-nodes", "-subj", "/CN=test", "-keyout", key, "-out", cert]);
  return { cert, key };
}

export class Web {
  /** @type {Hit[]} */
  hits = [];
  /**
   * Pages by path. Any other path shows the request's cookies.
   * @type {Record<string, string>}
   */
  pages = {};
  /**
   * What leads a Chrome here.
   * @type {string[]}
   */
  flags = [];
  port = 0;
  securePort = 0;

  /** @param {import("./sandbox.js").Sandbox} box */
  static async start(box) {
    const [web, { cert, key }] = [new Web(), await certificate(box)];
    const servers = [http.createServer(), https.createServer({ cert: fs.readFileSync(cert), key: fs.readFileSync(key) })];
    for (const server of servers) {
      server.on("request", (request, response) => web.#serve(request, response));
      new WebSocketServer({ server }).on("connection", (socket, request) => socket.send(web.#note(request).host));
    }
    const [plain, secure] = await Promise.all(servers.map((server) => listen(box, server)));
    const rules = `MAP *:80 127.0.0.1:${plain}, MAP *:443 127.0.0.1:${secure}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost`;
    web.flags = [...OFFLINE_FLAGS.slice(0, -1), `--host-resolver-rules=${rules}`, "--ignore-certificate-errors"];
    web.port = plain;
    web.securePort = secure;
    box.configure({ ...box.config, chrome_args: web.flags });
    return web;
  }

  /** @param {http.IncomingMessage} request */
  #note({ url = "", headers: { host = "", cookie = "" } }) {
    const { pathname, searchParams } = new URL(url, "http://host");
    const hit = { host, path: pathname, query: searchParams, cookie };
    this.hits.push(hit);
    return hit;
  }

  /**
   * Each `set` in the query is sent as a cookie, and `to` redirects.
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  #serve(request, response) {
    const { path: page, query, cookie } = this.#note(request);
    response.setHeader("set-cookie", query.getAll("set"));
    if (query.has("to")) return void response.writeHead(302, { location: String(query.get("to")) }).end();
    response.setHeader("content-type", page.endsWith(".js") ? "text/javascript" : "text/html");
    response.end(this.pages[page] ?? `<title>${request.headers.host}</title><body>${cookie}</body>`);
  }
}

/**
 * The address at which a site sets these cookies.
 * @param {string} origin
 * @param {string[]} cookies
 */
export const setting = (origin, ...cookies) => `${origin}/?${new URLSearchParams(cookies.map((cookie) => ["set", cookie]))}`;
