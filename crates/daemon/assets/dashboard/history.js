// Fetching one session's history, and its pictures.

import { explain, get, getImage } from "./api.js";
import { state, update } from "./state.js";

/** @import { History } from "./state.js" */

/** A reply with this many entries may not be all. */
const FULL_REPLY = 1000;

/** @param {string} session */
export async function openHistory(session) {
  /** @type {History} */
  const history = { session, entries: null, hasEarlier: false, picture: null, problem: "" };
  update(state, { history });
  await loadEarlier(history);
  const latest = picturesIn(history).at(-1);
  if (latest) await showPicture(history, latest.id);
}

export function closeHistory() {
  URL.revokeObjectURL(state.history?.picture?.url ?? "");
  update(state, { history: null });
}

/** @param {History} history */
export async function loadEarlier(history) {
  const first = history.entries?.[0];
  try {
    const earlier = await get(`v1/history?session=${history.session}${first ? `&before=${first.id}` : ""}`);
    // A second press of the button has asked for the same entries.
    if (history.entries?.[0] !== first) return;
    update(history, { entries: [...earlier, ...(history.entries ?? [])], hasEarlier: earlier.length === FULL_REPLY, problem: "" });
  } catch (error) {
    update(history, { problem: explain(error) });
  }
}

/** Fetches what is new. The latest pages come again, since they may have new pictures. */
export async function refreshHistory() {
  const { history } = state;
  if (!history?.entries) return;
  const after = history.entries.at(-20)?.id ?? 0;
  const later = await get(`v1/history?session=${history.session}&after=${after}`);
  update(history, { entries: [...history.entries.filter((entry) => entry.id <= after), ...later] });
}

/**
 * Oldest first, each with the entry of its page.
 * @param {History} history
 */
export function picturesIn(history) {
  const pictures = (history.entries ?? []).flatMap((entry) => (entry.pictures ?? []).map((id) => ({ id, entry })));
  return pictures.toSorted((one, other) => one.id - other.id);
}

/**
 * @param {History} history
 * @param {number} id
 */
export async function showPicture(history, id) {
  // The last picture stays until this one has come, so that the layout holds still.
  const picture = { id, url: history.picture?.url ?? "" };
  update(history, { picture });
  try {
    const url = await getImage(`v1/history/pictures/${id}`);
    if (history.picture !== picture) return URL.revokeObjectURL(url);
    URL.revokeObjectURL(picture.url);
    update(history, { picture: { id, url }, problem: "" });
  } catch (error) {
    update(history, { picture: { id, url: "" }, problem: explain(error) });
  }
}
