// One session's history, with its pictures to step through.

import { h } from "../dom.js";
import { closeHistory, loadEarlier, picturesIn, showPicture } from "../history.js";
import { count, dateAndClock, dotted } from "../words.js";
import { nameOfSession } from "./sessions.js";

/** @import { History } from "../state.js" */
/** @import { HistoryEntry } from "../types.js" */

/** @param {History} history */
export function historyView(history) {
  const latest = history.entries?.at(-1);
  return h("div.history", {},
    h("div.heading", {},
      h("div.grow", {},
        h("h2.line", { id: "history-title" }, `History of ${nameOfSession(history.session)}`),
        h("p.line.soft", {}, dotted([latest?.agent_host, latest?.folder, history.session]))),
      h("button", { onclick: closeHistory }, "Close")),
    history.problem && h("p.notice", { role: "alert" }, history.problem),
    h("div.panes", {}, picturesView(history), entriesView(history)));
}

/** @param {History} history */
function entriesView(history) {
  if (!history.entries) return h("p.soft", {}, "Loading…");
  if (history.entries.length === 0) return h("p.soft", {}, "Nothing is in its history. That is kept for as long as history_days says.");
  const rows = history.entries.toReversed().map((entry) => entryView(history, entry));
  if (history.hasEarlier) rows.push(h("li.more", {}, h("button", { onclick: () => loadEarlier(history) }, "Show earlier entries")));
  return h("ol.entries", { tabindex: 0, "aria-label": "What it did, newest first" }, rows);
}

/**
 * @param {History} history
 * @param {HistoryEntry} entry
 */
function entryView(history, entry) {
  const { id, time, kind, label, summary, pictures = [] } = entry;
  const isShown = pictures.includes(history.picture?.id ?? -1);
  const show = () => showPicture(history, pictures[0]);
  return h("li", { "data-key": id, "aria-current": isShown && "true" },
    h("time.soft", {}, dateAndClock(time)),
    h(kind === "page" ? "span.pill" : "span.pill.warn", {}, kind),
    h("span.summary", {}, dotted([label, summary])),
    pictures.length > 0 && h("button", { onclick: show }, count(pictures.length, "picture")));
}

/** @param {History} history */
function picturesView(history) {
  const pictures = picturesIn(history);
  if (pictures.length === 0) return false;
  const index = pictures.findIndex(({ id }) => id === history.picture?.id);
  const page = pictures[index]?.entry;
  const stepButton = (/** @type {string} */ label, /** @type {number} */ step) => {
    const next = pictures[index + step];
    return h("button", { "aria-disabled": String(!next), onclick: () => next && showPicture(history, next.id) }, label);
  };
  return h("div.pictures", {},
    h("div.frame", {}, history.picture?.url && h("img", { src: history.picture.url, alt: `The page at ${page?.url}` })),
    h("p.line", {}, page?.url),
    h("div.heading", {},
      stepButton("Previous", -1),
      h("span.grow.soft", { role: "status" }, `Picture ${index + 1} of ${pictures.length}`),
      stepButton("Next", 1)));
}
