// One coloured tab group for each lease in each window.

import { save, tabs } from "./registry.js";

const COLOURS = /** @type {const} */ (["cyan", "purple", "green", "orange", "pink", "blue", "yellow", "red"]);

/** @type {Promise<unknown>} */
let last = Promise.resolve();

/**
 * Changes to groups take turns, or two new tabs of one lease would each make a group.
 * @template T
 * @param {() => Promise<T>} change
 */
export function inTurn(change) {
  const done = last.then(change);
  last = done.catch(() => {});
  return done;
}

/**
 * Call it in turn. A popup's window can have no groups.
 * @param {import("./registry.js").AgentTab} tab
 * @param {number} windowId
 */
export async function join(tab, windowId) {
  const known = [...tabs.values()].filter((other) => other.lease === tab.lease).map((other) => other.groupId);
  const groups = known.some(Boolean) ? await chrome.tabGroups.query({ windowId }) : [];
  const groupId = groups.find(({ id }) => known.includes(id))?.id;
  const where = groupId ? { groupId } : { createProperties: { windowId } };
  tab.groupId = await chrome.tabs.group({ tabIds: tab.tabId, ...where }).catch(() => undefined);
  if (tab.groupId && !groupId) {
    await chrome.tabGroups.update(tab.groupId, { title: tab.title, color: COLOURS[tab.lease % COLOURS.length] });
  }
  save();
}

/**
 * Chrome saves a group whose last tab is closed, and forgets one whose last tab leaves.
 * @param {import("./registry.js").AgentTab} tab
 */
export async function leave({ tabId, groupId }) {
  const now = await chrome.tabs.get(tabId).catch(() => null);
  if (now && now.groupId === groupId) await chrome.tabs.ungroup(tabId);
}
