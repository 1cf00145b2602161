// The daemon's API, over TCP and on its local socket.
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";
import { TABMUX, until } from "./sandbox.js";

/**
 * Starts `tabmux serve`, and gives its URLs and what it has said.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} flags
 */
export async function serve(box, ...flags) {
  const daemon = box.spawn(TABMUX, ["serve", ...flags]);
  let said = "";
  daemon.stderr.on("data", (data) => (said += data));
  await until("it serves", () => said.includes("serving") || daemon.exitCode !== null);
  if (daemon.exitCode !== null) throw new Error(said);
  box.defer(() => daemon.exitCode === null && daemon.signalCode === null && Promise.all([box.tabmux(["stop"]), once(daemon, "exit")]));
  const [url, ui = url] = /** @type {string[]} */ (said.match(/https?:\/\/[\d.]+:\d+/g));
  return { daemon, url, ui, said: () => said, admin: (await box.ok("token")).trim() };
}

/**
 * @param {string} base
 * @param {string} [token]
 */
export const caller = (base, token) => async (/** @type {string} */ line, /** @type {unknown} */ body = undefined, headers = {}) => {
  const [method, route] = line.split(" ");
  const sent = typeof body === "string" ? body : JSON.stringify(body);
  const response = await fetch(base + route, { method, body: sent, headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers } });
  const text = await response.text();
  return { status: response.status, body: response.headers.get("content-type") === "application/json" ? JSON.parse(text) : text };
};

/**
 * Calls the API as the local user.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string} line such as "POST /api/v1/leases"
 * @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<{ status: number, body: any }>}
 */
export async function callLocally(box, line, body, headers = {}) {
  const [method, route] = line.split(" ");
  const request = http.request({ socketPath: path.join(box.home, "daemon.sock"), method, path: route, headers, agent: false });
  request.end(JSON.stringify(body));
  const [response] = await once(request, "response");
  return { status: response.statusCode, body: await json(response) };
}
