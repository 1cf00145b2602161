// How a tab comes to be a lease's, and stops being so.

import { gates, isWeb, reasons, targetInfo } from "./debugging.js";
import { inTurn, join, leave } from "./groups.js";
import { tell } from "./port.js";
import { byTabId, save, tabs } from "./registry.js";

/**
 * @typedef {import("./registry.js").Lease} Lease
 * @typedef {import("./registry.js").AgentTab} AgentTab
 */

const NO_GROUP = -1;
/** A tab that is being dragged passes through groups, and a popup is put into one before its opener is known. */
const SETTLE_MS = 300;

/**
 * The tabs that are being taken.
 * @type {Set<number>}
 */
const arriving = new Set();

/**
 * @param {AgentTab} tab
 * @param {object} [live] its TargetInfo, if it is attached
 */
export async function describe({ targetId, tabId, lease, lent, openerId }, live) {
  const { url = "", title = "" } = live ? {} : await chrome.tabs.get(tabId);
  const info = { type: "page", url, title, attached: true, canAccessOpener: false, ...live, browserContextId: "mine" };
  // Chrome's own openerId may name one of the person's tabs.
  return { targetInfo: { ...info, targetId, openerId, openerFrameId: openerId }, lease, lent, attached: Boolean(live) };
}

/**
 * @param {chrome.tabs.Tab} found
 * @param {Lease} lease
 * @param {{ lent: boolean, openerId?: string, groupId?: number }} how
 */
export async function take({ id: tabId = -1, windowId, pinned, groupId }, { lease, title }, how) {
  arriving.add(tabId);
  try {
    await chrome.debugger.attach({ tabId }, "1.3");
    const live = await targetInfo(tabId);
    /** @type {AgentTab} */
    const tab = { targetId: live.targetId, tabId, lease, title, ...how };
    tabs.set(tab.targetId, tab);
    save();
    tell("Tabmux.tab", await describe(tab, live));
    // Grouping would unpin a tab, or take it from a group of the person's.
    if (!how.lent || how.openerId || (!pinned && groupId === NO_GROUP)) inTurn(() => join(tab, windowId)).catch(() => {});
    if (!how.lent) chrome.tabs.update(tabId, { autoDiscardable: false }).catch(() => {});
    return { targetId: tab.targetId };
  } finally {
    arriving.delete(tabId);
  }
}

/** @param {Lease & { url: string }} request */
export async function create({ url, ...lease }) {
  if (!isWeb(url)) throw new Error("tabmux: the extension opens only http(s) addresses and about:blank");
  const inNewWindow = async () => (await chrome.windows.create({ url, focused: false }))?.tabs?.[0];
  const tab = await chrome.tabs.create({ url, active: false }).catch(inNewWindow);
  if (!tab?.id) throw new Error("tabmux: Chrome would not open a tab");
  return take(tab, lease, { lent: false }).catch(async (error) => {
    await chrome.tabs.remove(Number(tab.id));
    throw error;
  });
}

/** @param {string} piece */
export async function find(piece) {
  const matches = (/** @type {chrome.tabs.Tab} */ { id = -1, url = "" }) =>
    piece.trim() && url.startsWith("http") && url.toLowerCase().includes(piece) && !byTabId(id) && !arriving.has(id);
  return (await chrome.tabs.query({})).find(matches);
}

/** @param {AgentTab} tab */
export function forget({ targetId }) {
  for (const table of [tabs, gates, reasons]) table.delete(targetId);
  save();
  tell("Tabmux.gone", { targetId });
}

/**
 * Gives the tab to the person, or closes it.
 * @param {AgentTab} tab
 * @param {boolean} close is ignored for a lent tab
 */
export function part(tab, close) {
  return inTurn(async () => {
    const { tabId, targetId, lent } = tab;
    if (!tabs.has(targetId)) return;
    await leave(tab);
    if (close && !lent) {
      // Unlike tabs.remove, this lets no page ask "Leave site?", which would bring it to the front.
      await chrome.debugger.sendCommand({ tabId }, "Target.closeTarget", { targetId }).catch(() => chrome.tabs.remove(tabId)).catch(() => {});
    } else {
      forget(tab);
      await chrome.debugger.detach({ tabId }).catch(() => {});
    }
  });
}

/**
 * The person grants a tab by dragging it into a lease's group, and takes one back by dragging it out.
 * @param {number} tabId
 */
export function followGroup(tabId) {
  const settle = async () => {
    const [now, own] = [await chrome.tabs.get(tabId), byTabId(tabId)];
    const host = tabs.values().find((tab) => tab !== own && tab.groupId === now.groupId);
    if (arriving.has(tabId) || (own && (own.groupId ?? now.groupId) === now.groupId && !(host && host.lease !== own.lease))) return;
    if (own) {
      forget(own);
      await chrome.debugger.detach({ tabId }).catch(() => {});
    }
    if (host && now.url?.startsWith("http")) await take(now, host, { lent: true, groupId: now.groupId });
    else if (host) await chrome.tabs.ungroup(tabId);
  };
  // Chrome refuses changes to tabs for as long as a drag lasts.
  setTimeout(() => inTurn(settle).catch((error) => String(error).includes("dragging") && followGroup(tabId)), SETTLE_MS);
}
