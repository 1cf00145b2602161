// A relay that lets a stock client use a socket on which the job sees all that is said.

import { once } from "node:events";
import { WebSocket, WebSocketServer } from "ws";

export class Tap {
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
      this.lease.send(data, { binary: false }, ignore);
    });
    this.lease.on("message", (data) => client.send(data, { binary: false }, ignore));
  }

  close() {
    for (const client of this.#server?.clients ?? []) client.terminate();
    this.#server?.close();
  }
}
