// All that the dashboard knows and shows. Nothing else keeps state, and the page is drawn from this alone.

/** @import { Browser, Call, EventRow, HistoryEntry, Lease } from "./types.js" */

/**
 * A modal question. It stays open, with the reason, if the chosen action fails.
 * @typedef {object} Prompt
 * @property {string} title
 * @property {string} text
 * @property {{ label: string, value?: string }} [field] whose text an action is given
 * @property {Record<string, (text: string) => Promise<unknown>>} actions by their labels, the safest first
 * @property {boolean} [isWorking]
 * @property {string} [problem]
 */

/**
 * @typedef {object} History
 * @property {string} session
 * @property {HistoryEntry[] | null} entries oldest first, once they have come
 * @property {boolean} hasEarlier
 * @property {{ id: number, url: string } | null} picture the one that is shown
 * @property {string} problem
 */

/**
 * What the page or Chrome wants of the person, in the live view.
 * @typedef {{ kind: "dialog", type: string, message: string, defaultPrompt?: string }
 *   | { kind: "list", options: { index: number, label: string, selected: boolean, disabled: boolean }[], filter: string }
 *   | { kind: "password", origin: string, refusedName?: string }
 *   | { kind: "files", multiple: boolean }} Question
 */

/**
 * @typedef {object} Live
 * @property {Lease} lease as it was last listed
 * @property {string | undefined} firstAsk the message of the ask with which the view was opened
 * @property {"connecting" | "open" | "lost" | "ended"} link
 * @property {Map<string, { targetId: string, title: string, url: string, openerId?: string }>} tabs
 * @property {string | undefined} tab
 * @property {boolean} hasPicture
 * @property {boolean} hasCrashed
 * @property {boolean} wantsPassword whether the tab shows the error page of an HTTP sign-in
 * @property {"agent" | "this view" | "another view"} holder who has control
 * @property {boolean} wantsControl whether control is to be taken again after a break
 * @property {boolean} mustClick whether keys are dropped until a click, since the agent may have moved the page's focus
 * @property {Question | null} question
 * @property {{ origin: string, username: string } | null} lastSignIn the latest answer to an HTTP prompt
 * @property {number | null} scale of the picture, or null to fit it
 * @property {string} message what has happened
 */

export const state = {
  /** @type {"connecting" | "live" | "disconnected" | "signed out"} */
  status: "connecting",
  /** When the daemon last answered, in milliseconds. */
  lastHeard: 0,
  signInProblem: "",
  /** How the ask ended, for somebody who came by its link. @type {"answered" | "timed out" | null} */
  askOutcome: null,

  /** @type {Browser[]} */
  browsers: [],
  /** @type {{ name: string, dial_url: string }[]} */
  keptBrowsers: [],
  /** @type {{ session: string, since: string }[]} */
  blocked: [],
  /** @type {{ entries: number, latest: HistoryEntry }[]} */
  pastSessions: [],
  /** @type {{ warnings?: string[], memory_mb?: Record<string, number> }} */
  health: {},
  /** Oldest first. @type {EventRow[]} */
  events: [],
  /** The command logs that are open, by browser. @type {Map<string, Call[]>} */
  logs: new Map(),
  /** The address of each tab's picture. @type {Map<string, string>} */
  thumbnails: new Map(),
  /** The URLs that this page has made a token for, by browser. @type {Map<string, string>} */
  dialUrls: new Map(),

  search: "",
  eventSearch: "",
  eventsShown: 100,
  pastSessionsShown: 10,
  /** @type {Set<string>} */
  foldedBrowsers: new Set(),
  /** The leases whose details are open. @type {Set<number>} */
  detailed: new Set(),

  /** @type {Prompt | null} */
  prompt: null,
  /** @type {History | null} */
  history: null,
  /** @type {Live | null} */
  live: null,
  toast: "",
};

const changes = new EventTarget();
let isDrawDue = false;

/** @param {() => void} draw is called once after any run of changes */
export function onChange(draw) {
  changes.addEventListener("change", draw);
}

/**
 * Changes the state, or a part of it. With no arguments, it says that a map or a set has changed.
 * @template {object} Part
 * @param {Part} [part]
 * @param {Partial<Part>} [values]
 */
export function update(part, values) {
  if (part) Object.assign(part, values);
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    changes.dispatchEvent(new Event("change"));
  });
}

/**
 * @template Item
 * @param {Set<Item>} set
 * @param {Item} item
 */
export function toggle(set, item) {
  if (!set.delete(item)) set.add(item);
  update();
}

export function allLeases() {
  return state.browsers.flatMap((browser) => browser.leases);
}
