// The tabs' pictures. Only what is on the screen is captured.

import { getImage } from "./api.js";
import { allLeases, state, update } from "./state.js";
import { sleep } from "./timers.js";

/** The other connections are left for what makes the page live. */
const MOST_AT_ONCE = 2;
/** A tab that takes longer is left to finish by itself, so that it holds up no other. */
const PATIENCE = 700;

/** The tabs whose picture is on its way. @type {Set<string>} */
const awaited = new Set();

export async function refreshThumbnails() {
  const tabs = allLeases().flatMap((lease) => lease.pages.map((page) => ({ lease: lease.id, page })));
  for (const id of state.thumbnails.keys()) {
    if (!tabs.some(({ page }) => page.id === id)) replace(id, undefined);
  }
  const wanted = tabs.filter(({ page }) => !page.trouble && !awaited.has(page.id) && isOnScreen(page.id));
  const work = async () => {
    for (let tab = wanted.shift(); tab && isLooking(); tab = wanted.shift()) {
      await Promise.race([capture(tab.lease, tab.page.id), sleep(PATIENCE)]);
    }
  };
  await Promise.all(Array.from({ length: MOST_AT_ONCE }, work));
}

function isLooking() {
  return !document.hidden && !state.live && !state.history && awaited.size < 2 * MOST_AT_ONCE;
}

/** @param {string} tab */
function isOnScreen(tab) {
  const box = document.querySelector(`.tab[data-key="${CSS.escape(tab)}"]`)?.getBoundingClientRect();
  return box !== undefined && box.bottom > 0 && box.top < innerHeight && box.right > 0 && box.left < innerWidth;
}

/**
 * @param {number} lease
 * @param {string} tab
 */
async function capture(lease, tab) {
  awaited.add(tab);
  // A tab that shows nothing now keeps its last picture.
  const url = await getImage(`v1/leases/${lease}/tabs/${tab}/thumbnail`).catch(() => undefined);
  awaited.delete(tab);
  if (url) replace(tab, url);
}

/**
 * @param {string} tab
 * @param {string | undefined} url
 */
function replace(tab, url) {
  URL.revokeObjectURL(state.thumbnails.get(tab) ?? "");
  if (url) state.thumbnails.set(tab, url);
  else state.thumbnails.delete(tab);
  update();
}
