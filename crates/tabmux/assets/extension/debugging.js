// chrome.debugger on the agents' tabs, behind a guard that does not trust the daemon.

import { tell } from "./port.js";
import { tabs } from "./registry.js";

/** @typedef {import("./registry.js").AgentTab} AgentTab */

const BEYOND_THE_TAB =
  /^(Target\.(?!setAutoAttach$)|Storage\.(?!getStorageKey)|Tracing\.|Page\.(bringToFront|close)$|Network\.(loadNetworkResource|(?!getCookies$).*Cookie))/;

/**
 * What a tab's commands wait for. It fails while the tab cannot be attached.
 * @type {Map<string, Promise<unknown>>}
 */
export const gates = new Map();

/** @param {string} url */
export const isWeb = (url) => /^(https?:\/\/|about:blank($|[#?]))/i.test(url);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {number} tabId
 * @returns {Promise<{ targetId: string }>}
 */
export async function targetInfo(tabId) {
  return /** @type {any} */ (await chrome.debugger.sendCommand({ tabId }, "Target.getTargetInfo")).targetInfo;
}

/**
 * Attaches afresh, which drops all that clients had set, and makes the calls that are to stay in force.
 * @param {AgentTab} tab
 * @param {{ method: string, params: any }[]} settings
 */
export function reattach(tab, settings) {
  const { tabId, targetId } = tab;
  const attach = async () => {
    await chrome.debugger.detach({ tabId }).catch(() => {});
    await chrome.debugger.attach({ tabId }, "1.3").catch((error) => {
      tell("Tabmux.detached", { targetId, retry: true });
      const blocked = messageOf(error).includes("different extension");
      const why = blocked ? "it holds a frame of another extension, such as a password manager; it resumes when that is gone" : messageOf(error);
      throw new Error(`tabmux: Chrome does not let this tab be driven now: ${why}`);
    });
    tell("Tabmux.attached", { targetId });
    for (const { method, params } of settings) call(tab, undefined, method, params).catch(() => {});
  };
  const gate = Promise.resolve(gates.get(targetId)).then(attach, attach);
  gates.set(targetId, gate);
  return gate;
}

/** @type {Map<string, string>} */
export const reasons = new Map();

/**
 * @param {AgentTab} tab
 * @param {string | undefined} sessionId a frame's or worker's
 * @param {string} method
 * @param {any} params
 */
export async function call(tab, sessionId, method, params) {
  const strays = method === "Page.navigate" && !isWeb(params.url);
  const pries = method === "Network.getCookies" && !(await areOpen(tab.lease, params.urls));
  if (BEYOND_THE_TAB.test(method) || strays || pries) throw new Error(`tabmux: the extension refuses this ${method}`);
  try {
    return await chrome.debugger.sendCommand({ tabId: tab.tabId, sessionId }, method, params);
  } catch (error) {
    if (messageOf(error).startsWith("{")) throw error;
    // Chrome fails the calls first, and then says why.
    await new Promise((resolve) => setTimeout(resolve, 20));
    throw new Error(`tabmux: ${reasons.get(tab.targetId) ?? messageOf(error)}`, { cause: error });
  }
}

/**
 * @param {number} lease
 * @param {string[] | undefined} urls
 */
async function areOpen(lease, urls) {
  const own = [...tabs.values()].filter((tab) => tab.lease === lease);
  const open = await Promise.all(own.map(({ tabId }) => chrome.tabs.get(tabId)));
  const origins = open.map(({ url }) => URL.parse(url ?? "")?.origin);
  return urls?.every((url) => origins.includes(new URL(url).origin));
}
