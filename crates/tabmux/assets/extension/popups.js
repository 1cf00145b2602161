// Chrome brings every popup to the front, and a tab that asks whether it may be left. An agent's popup joins its lease,
// and the person gets their tab back.

import { take } from "./ownership.js";
import { byTabId } from "./registry.js";

/**
 * The tabs that were active lately, the latest first.
 * @type {{ tabId: number, windowId: number }[]}
 */
let active = [];
/** @type {number[]} */
let focused = [];
let lastActivation = 0;

/** @param {{ tabId: number, windowId: number }} tab */
export function noteActive(tab) {
  lastActivation = Date.now();
  const before = active.filter(({ windowId }) => windowId === tab.windowId).slice(0, 8);
  active = [tab, ...before, ...active.filter(({ windowId }) => windowId !== tab.windowId)].slice(0, 500);
}

/** @param {number} windowId */
export function noteFocus(windowId) {
  if (windowId !== chrome.windows.WINDOW_ID_NONE) focused = [windowId, ...focused].slice(0, 8);
}

export async function survey() {
  for (const { id = -1, windowId } of await chrome.tabs.query({ active: true })) noteActive({ tabId: id, windowId });
  noteFocus((await chrome.windows.getLastFocused().catch(() => null))?.id ?? chrome.windows.WINDOW_ID_NONE);
}

/**
 * The popups that Chrome has just put in front, which were never the person's choice.
 * @type {Set<number>}
 */
const intruders = new Set();

/** @param {{ sourceTabId: number, tabId: number }} opened `openerTabId` would name the person's active tab */
export async function adopt({ sourceTabId, tabId }) {
  const opener = byTabId(sourceTabId);
  if (!opener) return;
  intruders.add(tabId);
  setTimeout(() => intruders.delete(tabId), 2000);
  const [popup, source] = await Promise.all([chrome.tabs.get(tabId), chrome.tabs.get(sourceTabId)]);
  const chosen = (/** @type {number} */ window) => active.find((tab) => tab.windowId === window && !intruders.has(tab.tabId))?.tabId;
  const watched = chosen(source.windowId) === sourceTabId;
  const [before, window] = [chosen(popup.windowId), focused.find((id) => id !== popup.windowId)];
  if (!watched && popup.active) {
    if (before) void chrome.tabs.update(before, { active: true });
    else if (window) void chrome.windows.update(window, { focused: true });
  }
  // What opens from a lent tab that the person is looking at may well be theirs.
  await take(popup, opener, { lent: opener.lent && watched, openerId: opener.targetId });
}

/**
 * For each agent's tab that asks whether it may be left, the tab that the person had in front.
 * @type {Map<number, number>}
 */
const displaced = new Map();

/**
 * Chrome brings a tab to the front for that question, and keeps it there until it is answered.
 * @param {number} tabId
 * @param {string} method
 * @param {{ type?: string }} params
 */
export function followDialog(tabId, method, params) {
  if (method === "Page.javascriptDialogOpening" && params.type === "beforeunload") {
    const own = active.find((tab) => tab.tabId === tabId);
    const inWindow = active.filter((tab) => !own || tab.windowId === own.windowId);
    // The news that the tab is active may come before or after this event.
    const isJustRaised = inWindow[0]?.tabId === tabId && Date.now() - lastActivation < 250;
    const chosen = inWindow[isJustRaised ? 1 : 0];
    if (chosen && chosen.tabId !== tabId) displaced.set(tabId, chosen.tabId);
  } else if (method === "Page.javascriptDialogClosed") {
    const chosen = displaced.get(tabId);
    displaced.delete(tabId);
    if (chosen !== undefined) void chrome.tabs.update(chosen, { active: true }).catch(() => {});
  }
}
