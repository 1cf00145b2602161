// The events, newest first: when, who, what and why.

import { matches, sessionOf } from "../agents.js";
import { h, onValue } from "../dom.js";
import { state, update } from "../state.js";
import { dateAndClock, describeEvent, dotted } from "../words.js";
import { nameOfSession } from "./sessions.js";

/** @import { EventRow } from "../types.js" */

export function eventsView() {
  const rows = [];
  let hasMore = false;
  for (const row of state.events.toReversed()) {
    const who = whoOf(row);
    const what = describeEvent(row);
    if (!matches(state.eventSearch, [who, what])) continue;
    hasMore = rows.length === state.eventsShown;
    if (hasMore) break;
    rows.push(h("li", { "data-key": row.time }, h("time.soft", {}, dateAndClock(row.time)), h("strong", {}, who), h("span", {}, what)));
  }
  if (rows.length === 0) rows.push(h("li.soft", {}, state.eventSearch ? "None matches that." : "None yet."));
  if (hasMore) {
    const showMore = () => update(state, { eventsShown: state.eventsShown + 200 });
    rows.push(h("li.more", {}, h("button", { onclick: showMore }, "Show earlier events")));
  }
  const search = h("input", {
    type: "search",
    value: state.eventSearch,
    placeholder: "Filter",
    "aria-label": "Filter the events",
    oninput: onValue((text) => update(state, { eventSearch: text })),
  });
  return h("aside.card", { "aria-label": "Events" },
    h("div.heading", {}, h("h2", {}, "Events"), search),
    h("ul.events", { tabindex: 0, "aria-label": "Events, newest first" }, rows));
}

/** @param {EventRow} row */
function whoOf({ session, label, browser, principal }) {
  if (!session) return browser ? `Browser ${browser}` : "tabmux";
  const name = nameOfSession(session);
  return dotted([name !== session && name, sessionOf({ session, label }), principal]);
}
