// The ask that a live view is for: answering it, and noticing when it or its lease has ended.

import { change, explain, isHelper } from "../api.js";
import { toast } from "../prompts.js";
import { allLeases, state, update } from "../state.js";
import { closeLive, endLive, openLive } from "./session.js";

/** @import { Live } from "../state.js" */

/** The clock of a phone may be this far from the daemon's. */
const CLOCK_ERROR = 2000;

/** Call when the list of leases is new, or could not be had. */
export function followLease() {
  const { live, status } = state;
  if (status === "signed out") {
    if (live && hasTimedOut(live) && !state.askOutcome) update(state, { askOutcome: "timed out" });
    closeLive();
    return;
  }
  if (status !== "live") return;
  if (!live) {
    const [lease] = allLeases();
    if (isHelper() && lease?.ask && !state.askOutcome) openLive(lease);
    return;
  }
  const lease = allLeases().find(({ id }) => id === live.lease.id);
  if (!lease) {
    endLive(live, "This lease has ended, and its tabs are closed.");
    return;
  }
  if (live.lease.ask && !lease.ask) {
    const why = hasTimedOut(live) ? "its time ran out" : "its ask was answered elsewhere or withdrawn";
    // The person may be in the middle of a word, so control stays theirs.
    update(live, { message: `The agent has stopped waiting: ${why}.${live.wantsControl ? " Give control back when you have finished." : ""}` });
  }
  const browser = state.browsers.find((each) => each.leases.includes(lease));
  if (live.link === "lost" && !browser?.pid && browser?.kind !== "mine") {
    update(live, { message: "Its Chrome is not running. It starts again when the agent connects." });
  }
  update(live, { lease });
}

/**
 * @param {Live} live
 * @param {string} outcome
 * @param {FormData} fields
 */
export async function answerAsk(live, outcome, fields) {
  const name = String(fields.get("keep") ?? "").trim();
  const keep = outcome === "done" && name ? name : undefined;
  const answer = { outcome, question: live.lease.ask?.message, note: fields.get("note"), keep };
  try {
    const { notices = [] } = await change("POST", `v1/leases/${live.lease.id}/answer`, answer);
    update(state, { askOutcome: "answered" });
    closeLive();
    if (keep) toast([`Kept as saved:${keep}.`, ...notices.map((/** @type {string} */ notice) => `Note: ${notice}`)].join(" "));
  } catch (error) {
    update(live, { message: explain(error) });
  }
}

/** @param {Live} live */
function hasTimedOut({ lease }) {
  return lease.ask !== null && Date.parse(lease.ask.expires) <= Date.now() + CLOCK_ERROR;
}
