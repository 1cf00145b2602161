// A relay between one stock client and its lease, which sees all that they say.

import { once } from "node:events";
import { WebSocket, WebSocketServer } from "ws";

/**
 * How often a message names the page of another job.
 * @param {string} message
 * @param {string} who
 */
export function countForeign(message, who) {
  const named = [...message.matchAll(/who=(job\d+)/g)];
  return named.filter(([, name]) => name !== who).length;
}

export class Tap {
  /**
   * The ids of the calls that have had no reply.
   * @type {Set<string>}
   */
  calls = new Set();
  /** @type {WebSocketServer | undefined} */
  #server;

  /** @param {WebSocket} lease */
  constructor(lease) {
    this.lease = lease;
    lease.on("close", () => this.close());
  }

  /** Gives the URL for the stock client. */
  async listen() {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    this.#server = server;
    server.on("connection", (client) => this.#relay(client));
    await once(server, "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    return `ws://127.0.0.1:${port}`;
  }

  /** @param {WebSocket} client */
  #relay(client) {
    // Either side may be cut at any moment, which the job learns from its client.
    const ignore = () => {};
    client.on("error", ignore);
    client.on("message", (data) => {
      if (this.lease.readyState !== WebSocket.OPEN) return client.terminate();
      this.calls.add(String(JSON.parse(String(data)).id));
      this.lease.send(data, { binary: false }, ignore);
    });
    this.lease.on("message", (data) => {
      const [, id = ""] = /^{"id":(-?\d+)/.exec(String(data)) ?? [];
      this.calls.delete(id);
      client.send(data, { binary: false }, ignore);
    });
  }

  close() {
    for (const client of this.#server?.clients ?? []) client.terminate();
    this.#server?.close();
    this.calls.clear();
  }
}
