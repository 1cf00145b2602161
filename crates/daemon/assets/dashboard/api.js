// The daemon's API. The credential is this tab's alone: an agent's tab in the same Chrome shares cookies and
// localStorage with it, but not sessionStorage.

/**
 * @typedef {{ id: number, principal: string, session: string, label: string | null, purpose: string | null,
 *   origin: string | null, owner_pid: number | null, jar: string, sites: string[], only: string[], expose: number[],
 *   tabs: number, connections: number, idle_seconds: number, controlled: boolean, expose_all: boolean,
 *   blocked: string[], proxy: string | null,
 *   ask: { message: string, is_consent: boolean } | null }} Lease
 * @typedef {{ name: string, kind: string, pid: number | null, headless: boolean, leases: Lease[] }} Browser
 * @typedef {{ targetId: string, type: string, title: string, url: string }} Tab
 */

export class Refusal extends Error {
  status = 0;
}

/** Takes what the address's fragment offers, and removes it from the address and the history. */
export async function signIn() {
  const offered = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  const [code, ask] = [offered.get("code"), offered.get("ask")];
  const credential = code ? (await call("POST", "v1/sign-in", { code })).credential : ask;
  if (credential) Object.assign(sessionStorage, { credential, role: ask ? "helper" : "person" });
}

export const isHelper = () => sessionStorage.role === "helper";

/**
 * @param {string} route below /api
 * @param {RequestInit} [options]
 */
export async function request(route, options = {}) {
  const { credential } = sessionStorage;
  const headers = { ...options.headers, ...(credential && { authorization: `Bearer ${credential}` }) };
  const response = await fetch(`api/${route}`, { ...options, headers });
  if (response.ok) return response;
  const { error = response.statusText, next = "" } = await response.json().catch(() => ({}));
  throw Object.assign(new Refusal(`${error[0].toUpperCase()}${error.slice(1)}. ${next}`.replaceAll("`", "")), { status: response.status });
}

/**
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 */
export const call = async (method, route, body) => (await request(route, { method, body: JSON.stringify(body) })).json();

/** @param {number} lease */
export function viewUrl(lease) {
  const url = new URL(`api/v1/leases/${lease}/view`, location.href.replace(/^http/, "ws"));
  url.searchParams.set("token", sessionStorage.credential ?? "");
  return url;
}

/**
 * Returns when the stream ends.
 * @param {(rows: Record<string, string>[]) => void} hear
 */
export async function followEvents(hear) {
  const { body } = await request("v1/events", { headers: { accept: "text/event-stream" } });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; (piece = (await reader?.read())?.value); ) {
    const lines = (rest + piece).split("\n");
    rest = lines.pop() ?? "";
    hear(lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5))));
  }
}
