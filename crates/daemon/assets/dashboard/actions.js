// What the person can do from the overview.

import { nameOf, sessionOf } from "./agents.js";
import { Refusal, change, explain, sentence } from "./api.js";
import { ask, toast } from "./prompts.js";
import { state, update } from "./state.js";
import { refresh, refreshLogs } from "./sync.js";

/** @import { Browser, Lease } from "./types.js" */

const LONGEST_NAME = 128;

/**
 * @param {"POST" | "DELETE"} method
 * @param {string} route
 * @param {object} [body]
 */
async function changeAndRefresh(method, route, body) {
  await change(method, route, body);
  await refresh();
}

/** @param {Lease} lease */
export function endLease(lease) {
  ask({
    title: "End this lease?",
    text: `The tabs of “${nameOf(lease)}”, session ${sessionOf(lease)}, close, and it is told that you stopped it. It can take a new lease, unless you block it.`,
    actions: { "End the lease": () => changeAndRefresh("POST", "v1/down", { id: lease.id, by_person: true }) },
  });
}

/**
 * @param {string} session
 * @param {string} name
 */
export function block(session, name) {
  const others = session.startsWith("port-") ? " Nor does any other client that dials the same browser with the same token and name." : "";
  const blockAndTell = async () => {
    const { notice } = await change("POST", "v1/blocks", { session });
    if (notice) toast(sentence(notice));
    await refresh();
  };
  ask({
    title: "Block this session?",
    text: `Every lease of “${name}”, session ${session}, and of its subagents ends. It gets no new one until you unblock it.${others} This stops a mistaken agent. To stop one on another machine for certain, revoke its token.`,
    actions: { "Block the session": blockAndTell },
  });
}

/** @param {string} session */
export async function unblock(session) {
  try {
    await changeAndRefresh("DELETE", `v1/blocks/${session}`);
    toast(`${session} can take leases again.`);
  } catch (error) {
    toast(explain(error));
  }
}

/**
 * Answers tabmux's own question, whether a login may be copied.
 * @param {Lease} lease
 * @param {"done" | "declined"} outcome
 */
export async function answerConsent(lease, outcome) {
  try {
    await changeAndRefresh("POST", `v1/leases/${lease.id}/answer`, { outcome, question: lease.ask?.message });
  } catch (error) {
    toast(explain(error));
  }
}

export function createBrowser() {
  ask({
    title: "New browser",
    text: "A kept browser, which agents dial by its name. Its logins last until you delete its profile.",
    field: { label: "Name" },
    actions: {
      Create: async (text) => {
        const name = text.trim();
        requireFreeName(name);
        await changeAndRefresh("POST", "sessions", { name });
      },
    },
  });
}

/** @param {string} name */
function requireFreeName(name) {
  const hint = "Use letters, digits, dots, dashes and underscores, as in “my-work”.";
  const [wrong] = /[^\w.-]/u.exec(name) ?? [];
  if (wrong) throw new Refusal(`A name cannot contain ${wrong === " " ? "a space" : `“${wrong}”`}. ${hint}`);
  if (!/^\w/.test(name)) throw new Refusal(`A name begins with a letter or a digit. ${hint}`);
  if (name.length > LONGEST_NAME) throw new Refusal(`A name has ${LONGEST_NAME} characters at most.`);
  const taken = [...state.keptBrowsers, ...state.browsers].find((browser) => browser.name.toLowerCase() === name.toLowerCase());
  if (taken) throw new Refusal(`There is a browser called ${taken.name} already. Choose another name.`);
}

/** @param {Browser} browser */
export function terminate({ name, kind }) {
  const title = `Terminate ${name}?`;
  if (kind !== "kept") {
    const end = () => changeAndRefresh("POST", "v1/down", { browser: name, by_person: true });
    ask({ title, text: "Its leases end, and their tabs close.", actions: { Terminate: end } });
    return;
  }
  ask({
    title,
    text: "Its leases end. Deleting its profile signs it out of everything, for good. Keeping it keeps its logins, though a browser that was made with tabmux up --keep loses those that a site ends when a browser closes.",
    actions: {
      "Keep the profile": () => changeAndRefresh("DELETE", `sessions/${name}?keepProfile=true`),
      "Delete the profile": () => changeAndRefresh("DELETE", `sessions/${name}?keepProfile=false`),
    },
  });
}

/**
 * Copies a URL that works as it is: it has a token that opens this browser alone.
 * @param {string} name
 * @param {string} dialUrl
 */
export async function copyDialUrl(name, dialUrl) {
  let url = state.dialUrls.get(name);
  try {
    url ??= await withNewToken(name, dialUrl);
  } catch (error) {
    toast(explain(error));
    return;
  }
  state.dialUrls.set(name, url);
  const warning = `Whoever has it can use ${name} and its logins, until you revoke its token with tabmux token revoke.`;
  try {
    await navigator.clipboard.writeText(url);
    toast(`Copied. ${warning}`);
  } catch {
    // A page that came over plain HTTP has no clipboard.
    ask({ title: `The URL of ${name}`, text: warning, field: { label: "Copy this", value: url }, actions: {} });
  }
}

/**
 * @param {string} name
 * @param {string} dialUrl
 */
async function withNewToken(name, dialUrl) {
  const tokenName = `dial-${name.slice(0, 100)}-${Date.now().toString(36)}`;
  try {
    const { token } = await change("POST", "v1/tokens", { name: tokenName, browsers: [name] });
    return `${dialUrl}&token=${token}`;
  } catch (error) {
    // Under --no-auth a caller can make no token, and needs none for the browsers that it sees.
    if (error instanceof Refusal && error.status === 403) return dialUrl;
    throw error;
  }
}

/** @param {string} browser */
export function toggleLog(browser) {
  if (!state.logs.delete(browser)) state.logs.set(browser, []);
  update();
  void refreshLogs();
}
