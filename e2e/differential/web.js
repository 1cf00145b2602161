// A site that serves whatever its address says, so that each scenario can hold its own pages.

import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {{ status?: number, type?: string, headers?: Record<string, string>, delay?: number, fault?: "reset" | "empty" | "cut" }} Reply */

/** Nothing listens here, and Chrome does not count it among its unsafe ports. */
export const CLOSED_PORT = 2001;

export class Web {
  /** @type {Map<string, Reply & { body: string }>} */
  #replies = new Map();
  /**
   * The headers of the latest request for each path.
   * @type {Map<string, http.IncomingHttpHeaders>}
   */
  requests = new Map();
  port = 0;
  scheme = "http";

  /**
   * @param {{ defer(cleanup: () => unknown): void }} owner
   * @param {{ key: Buffer, cert: Buffer }} [identity] for HTTPS
   */
  static async start(owner, identity) {
    const web = new Web();
    if (identity) web.scheme = "https";
    const server = identity ? https.createServer(identity) : http.createServer();
    server.on("request", (request, response) => web.#serve(request, response)).listen(0, "127.0.0.1");
    await once(server, "listening");
    owner.defer(() => {
      server.close();
      server.closeAllConnections();
    });
    web.port = /** @type {import("node:net").AddressInfo} */ (server.address()).port;
    return web;
  }

  /**
   * Serves this body at this path from now on, and gives its address.
   * @param {string} path
   * @param {string} [body]
   * @param {Reply} [reply]
   */
  at(path, body = "", reply = {}) {
    this.#replies.set(path, { body, ...reply });
    return `${this.scheme}://127.0.0.1:${this.port}${path}`;
  }

  /**
   * The same, under a name that Chrome takes for another site.
   * @param {string} path
   * @param {string} [body]
   * @param {Reply} [reply]
   */
  elsewhere(path, body, reply) {
    return this.at(path, body, reply).replace("127.0.0.1", "localhost");
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  async #serve(request, response) {
    const path = (request.url ?? "").split("?")[0];
    this.requests.set(path, request.headers);
    const reply = this.#replies.get(path) ?? { body: "", status: 204 };
    const type = reply.type ?? (path.endsWith(".js") ? "text/javascript" : "text/html");
    if (reply.delay) await sleep(reply.delay);
    if (reply.fault === "reset") {
      request.socket.resetAndDestroy();
    } else if (reply.fault === "empty") {
      request.socket.end();
    } else if (reply.fault === "cut") {
      response.writeHead(200, { "content-type": type, "content-length": 9999 }).write("start", () => request.socket.end());
    } else {
      const isAllowed = reply.status === 401 && request.headers.authorization;
      response.writeHead(isAllowed ? 200 : (reply.status ?? 200), { "content-type": type, ...reply.headers }).end(reply.body);
    }
  }
}
