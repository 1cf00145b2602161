// Keeps the state in step with the daemon.
//
// It asks again and again, and keeps no stream open: a browser has six connections to a server for all of its tabs.

import { Refusal, credential, get, isHelper } from "./api.js";
import { refreshHistory } from "./history.js";
import { followLease } from "./live/helping.js";
import { state, update } from "./state.js";
import { refreshThumbnails } from "./thumbnails.js";
import { sleep } from "./timers.js";

const MOST_EVENTS = 2000;
/** What was heard longer ago than this is not live. */
const STALE_AFTER = 6000;

export function keepInStep() {
  void repeat(1500, refresh);
  void repeat(1500, forPerson(refreshEvents));
  void repeat(2000, forPerson(refreshLogs));
  void repeat(2000, forPerson(refreshHistory));
  void repeat(2000, forPerson(refreshThumbnails));
  void repeat(5000, forPerson(refreshPastSessions));
  void repeat(5000, forPerson(async () => update(state, { health: await get("health") })));
  document.addEventListener("visibilitychange", () => {
    if (document.hidden || state.status === "signed out") return;
    if (state.status === "live" && Date.now() - state.lastHeard > STALE_AFTER) update(state, { status: "connecting" });
    void refresh();
  });
}

export async function refresh() {
  const askedWith = credential();
  const askedAt = Date.now();
  try {
    const [listing, keptBrowsers] = await Promise.all([get("v1/browsers"), isHelper() ? [] : get("sessions")]);
    // The tab may have been given another link meanwhile, or have had a newer answer.
    if (askedWith !== credential() || askedAt < state.lastHeard) return;
    update(state, { status: "live", lastHeard: askedAt, browsers: listing.browsers, blocked: listing.blocked ?? [], keptBrowsers });
  } catch (error) {
    if (askedWith !== credential() || askedAt < state.lastHeard) return;
    const isSignedOut = error instanceof Refusal && error.status === 401;
    update(state, { status: isSignedOut ? "signed out" : "disconnected" });
  }
  followLease();
}

export async function refreshLogs() {
  for (const name of state.logs.keys()) {
    const { entries } = await get(`v1/browsers/${name}/log`).catch(() => ({ entries: [] }));
    if (state.logs.has(name)) state.logs.set(name, entries);
    update();
  }
}

async function refreshEvents() {
  const since = state.events.at(-1)?.time ?? new Date(0).toISOString();
  const rows = await get(`v1/events?since=${encodeURIComponent(since)}`);
  if (rows.length) update(state, { events: [...state.events, ...rows].slice(-MOST_EVENTS) });
}

async function refreshPastSessions() {
  update(state, { pastSessions: await get("v1/history/sessions") });
}

/** @param {() => Promise<unknown>} work is not for somebody who came by the link of an ask */
function forPerson(work) {
  return async () => {
    if (!isHelper() && state.status === "live") await work();
  };
}

/**
 * @param {number} pause in milliseconds
 * @param {() => Promise<unknown>} work is left out while the page is hidden or signed out
 */
async function repeat(pause, work) {
  for (;;) {
    // `refresh` tells the person when the daemon does not answer.
    if (!document.hidden && state.status !== "signed out") await work().catch(() => {});
    await sleep(pause);
  }
}
