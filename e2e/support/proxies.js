// Proxies on loopback, which lead every name to one `Web` and note what they were asked for.

import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { once } from "node:events";
import { listen } from "./web.js";

/** @typedef {{ user: string, password: string }} Credentials */

/**
 * @param {import("./web.js").Web} web
 * @param {number} port
 */
const dial = (web, port) => net.connect(port === 443 ? web.securePort : web.port, "127.0.0.1").on("error", () => {});

/**
 * Gives its address, and each host and port that it has served.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {import("./web.js").Web} web
 * @param {Credentials} [credentials]
 * @param {{ cert: string, key: string }} [tls] makes it an HTTPS proxy
 */
export async function httpProxy(box, web, credentials, tls) {
  /** @type {string[]} */
  const served = [];
  const expected = credentials && `Basic ${btoa(`${credentials.user}:${credentials.password}`)}`;
  const server = tls ? https.createServer({ cert: fs.readFileSync(tls.cert), key: fs.readFileSync(tls.key) }) : http.createServer();
  server.on("request", (request, response) => {
    if (request.headers["proxy-authorization"] !== expected) return void response.writeHead(407, { "proxy-authenticate": 'Basic realm="p"' }).end();
    const url = new URL(String(request.url));
    served.push(`${url.hostname}:${url.port || 80}`);
    const options = { host: "127.0.0.1", port: web.port, path: url.pathname, headers: { host: url.host } };
    http.get(options, (reply) => reply.pipe(response.writeHead(200, { "content-type": "text/html" }))).on("error", () => {});
  });
  server.on("connect", (request, socket) => {
    socket.on("error", () => {});
    if (request.headers["proxy-authorization"] !== expected) {
      return void socket.end('HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic realm="p"\r\nContent-Length: 0\r\n\r\n');
    }
    served.push(String(request.url));
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(dial(web, Number(request.url?.split(":")[1]))).pipe(socket);
  });
  return { address: `127.0.0.1:${await listen(box, server)}`, served };
}

/**
 * Like `httpProxy`, for SOCKS 4 and 5.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {import("./web.js").Web} web
 * @param {Credentials} [credentials]
 */
export async function socksProxy(box, web, credentials) {
  /** @type {string[]} */
  const served = [];
  /** @param {net.Socket} socket */
  async function serve(socket) {
    /** @type {() => Promise<Buffer>} */
    const next = async () => (await once(socket, "data"))[0];
    const greeting = await next();
    let port;
    if (greeting[0] === 4) {
      port = greeting.readUInt16BE(2);
      served.push(`socks4:${port}`);
      socket.write(Buffer.from([0, 90, 0, 0, 0, 0, 0, 0]));
    } else {
      socket.write(Buffer.from([5, credentials ? 2 : 0]));
      if (credentials) {
        const { user, password } = credentials;
        const expected = Buffer.from([1, user.length, ...Buffer.from(user), password.length, ...Buffer.from(password)]);
        if (!expected.equals(await next())) return void socket.end(Buffer.from([1, 1]));
        socket.write(Buffer.from([1, 0]));
      }
      const request = await next();
      port = request.readUInt16BE(request.length - 2);
      served.push(`${request.subarray(5, -2)}:${port}`);
      socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    }
    socket.pipe(dial(web, port)).pipe(socket);
  }
  const server = net.createServer((socket) => serve(socket.on("error", () => {})).catch(() => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  box.defer(() => server.close());
  return { address: `127.0.0.1:${/** @type {net.AddressInfo} */ (server.address()).port}`, served };
}
