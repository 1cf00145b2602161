// The daemon's API. The credential is this tab's alone: an agent's tab in the same Chrome shares cookies and
// localStorage with it, but not sessionStorage.

/** A look that takes longer than this counts as unanswered. */
const PATIENCE = 4000;

export class Refusal extends Error {
  status = 0;
}

/** Takes what the address's fragment offers, and removes it from the address and the history. */
export async function signIn() {
  const offered = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  const code = offered.get("code");
  const ask = offered.get("ask");
  if (ask) {
    Object.assign(sessionStorage, { credential: ask, role: "helper" });
  } else if (code) {
    const signedIn = await change("POST", "v1/sign-in", { code });
    Object.assign(sessionStorage, { credential: signedIn.credential, role: "person" });
  }
}

/** @returns {string} */
export function credential() {
  return sessionStorage.credential ?? "";
}

/** Whether this tab came by the link of an ask, and so may see only that lease. */
export function isHelper() {
  return sessionStorage.role === "helper";
}

/** @param {string} route below /api */
export async function get(route) {
  const response = await request(route, { signal: AbortSignal.timeout(PATIENCE) });
  return response.json();
}

/**
 * Gives an address for an `img`, which cannot send the credential itself. The caller revokes it.
 * @param {string} route
 */
export async function getImage(route) {
  const response = await request(route, { signal: AbortSignal.timeout(PATIENCE) });
  return URL.createObjectURL(await response.blob());
}

/**
 * @param {"POST" | "DELETE"} method
 * @param {string} route
 * @param {object} [body]
 */
export async function change(method, route, body) {
  const response = await request(route, { method, body: JSON.stringify(body) });
  return response.json();
}

/** @param {number} lease */
export function viewUrl(lease) {
  const url = new URL(`api/v1/leases/${lease}/view`, location.href.replace(/^http/, "ws"));
  url.searchParams.set("token", credential());
  return url;
}

/**
 * What to tell the person of a failure.
 * @param {unknown} error
 */
export function explain(error) {
  return error instanceof Refusal ? error.message : "The daemon does not answer. Try again.";
}

/** @param {string} text as the daemon writes it for a terminal */
export function sentence(text) {
  const plain = text.replace(/^tabmux: /, "").replaceAll("`", "");
  return plain.charAt(0).toUpperCase() + plain.slice(1) + (plain.endsWith(".") ? "" : ".");
}

/**
 * @param {string} route
 * @param {RequestInit} options
 */
async function request(route, options) {
  const headers = new Headers();
  if (credential()) headers.set("authorization", `Bearer ${credential()}`);
  const response = await fetch(`api/${route}`, { ...options, headers });
  if (response.ok) return response;
  const { error, next } = await response.json();
  const refusal = new Refusal(`${sentence(error)} ${next.replaceAll("`", "")}`);
  refusal.status = response.status;
  throw refusal;
}
