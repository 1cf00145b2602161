// The sessions that are blocked, and those that have a history and no lease.

import { block, unblock } from "../actions.js";
import { matches, nameOf } from "../agents.js";
import { h } from "../dom.js";
import { openHistory } from "../history.js";
import { allLeases, state, update } from "../state.js";
import { dateAndClock, dotted } from "../words.js";

/** @import { HistoryEntry } from "../types.js" */

/** @returns {import("../dom.js").Child[]} */
export function sessionViews() {
  return [blockedView(), earlierView()];
}

/**
 * The name that a session has or last had.
 * @param {string} session
 */
export function nameOfSession(session) {
  const lease = allLeases().find((each) => each.session === session);
  if (lease) return nameOf(lease);
  const latest = state.pastSessions.find((past) => past.latest.session === session)?.latest;
  return latest ? nameOfEntry(latest) : session;
}

/** @param {HistoryEntry} entry */
function nameOfEntry(entry) {
  return nameOf({ ...entry, host: entry.agent_host });
}

function blockedView() {
  const rows = state.blocked.map(({ session, since }) => {
    const button = h("button", { onclick: () => unblock(session), "aria-label": `Unblock ${session}` }, "Unblock");
    return rowView(session, nameOfSession(session), `Blocked since ${dateAndClock(since)}`, button);
  });
  return rows.length > 0 && h("section.card", { "data-key": "blocked sessions", "aria-label": "Blocked sessions" }, h("h2", {}, "Blocked"), rows);
}

/** @returns {import("../dom.js").Child} */
function earlierView() {
  const shownElsewhere = new Set([...allLeases(), ...state.blocked].map(({ session }) => session));
  const entries = state.pastSessions
    .map((past) => past.latest)
    .filter((entry) => !shownElsewhere.has(entry.session))
    .filter((entry) => matches(state.search, [entry.session, entry.purpose, entry.agent_host, entry.folder]));
  if (entries.length === 0) return false;
  const rows = entries.slice(0, state.pastSessionsShown).map((entry) => {
    const name = nameOfEntry(entry);
    const button = h("button.danger", { onclick: () => block(entry.session, name), "aria-label": `Block ${name}` }, "Block");
    return rowView(entry.session, name, dotted([dateAndClock(entry.time), entry.summary]), button);
  });
  const showMore = () => update(state, { pastSessionsShown: state.pastSessionsShown + 50 });
  return h("section.card", { "data-key": "earlier sessions", "aria-label": "Earlier sessions" },
    h("h2", {}, "Earlier sessions"),
    rows,
    rows.length < entries.length && h("div.more", {}, h("button", { onclick: showMore }, `Show more of ${entries.length}`)));
}

/**
 * @param {string} session
 * @param {string} name
 * @param {string} about
 * @param {HTMLElement} button
 */
function rowView(session, name, about, button) {
  return h("div.session", { "data-key": session },
    h("div.grow", {}, h("h3.line", {}, name), h("p.line.soft", {}, dotted([about, name !== session && session]))),
    h("button.history", { onclick: () => openHistory(session), "aria-label": `History of ${name}` }, "History"),
    button);
}
