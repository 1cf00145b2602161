// The tabs that agents have. No other tab can be named in a command.

/**
 * @typedef {{ lease: number, title: string }} Lease
 * @typedef {Lease & { targetId: string, tabId: number, lent: boolean, groupId?: number, openerId?: string }} AgentTab
 *   A lent tab is the person's, and is never closed.
 */

/** @type {Map<string, AgentTab>} */
export const tabs = new Map();

/** @param {number | undefined} tabId */
export const byTabId = (tabId) => tabs.values().find((tab) => tab.tabId === tabId);

export function save() {
  void chrome.storage.local.set({ tabs: [...tabs.values()] });
  const titles = [...new Map(tabs.values().map(({ lease, title }) => [lease, title])).values()];
  void chrome.action.setBadgeText({ text: titles.length ? String(titles.length) : "" });
  const title = titles.length ? `tabmux: click to end all of these\n${titles.join("\n")}` : "tabmux: no agent is here";
  void chrome.action.setTitle({ title });
}

/** A tab's id means another tab after Chrome restarts, but its target's id is never used again. */
export async function load() {
  const [stored, targets] = await Promise.all([chrome.storage.local.get("tabs"), chrome.debugger.getTargets()]);
  for (const tab of /** @type {AgentTab[]} */ (stored.tabs ?? [])) {
    if (targets.some(({ id, tabId }) => id === tab.targetId && tabId === tab.tabId)) tabs.set(tab.targetId, tab);
  }
  save();
}
