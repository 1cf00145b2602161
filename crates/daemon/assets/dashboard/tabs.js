// The leases' tabs and their thumbnails. Only what is on the screen is captured.
import { call, request } from "./api.js";

/** @type {Map<number, import("./api.js").Tab[]>} */
export const tabsOf = new Map();
/** @type {Map<string, string>} */
export const thumbnails = new Map();

/** @param {string} selector */
function onScreen(selector) {
  const isShown = (/** @type {DOMRect} */ { top, bottom }) => bottom > 0 && top < innerHeight;
  const all = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector));
  return [...all].filter((element) => isShown(element.getBoundingClientRect())).map((element) => element.dataset);
}

/**
 * @param {() => boolean} isLooking
 * @param {() => void} draw
 */
export async function refreshTabs(isLooking, draw) {
  const all = new Set([...document.querySelectorAll(".lease")].map((lease) => Number(lease.getAttribute("data-key"))));
  for (const lease of tabsOf.keys()) if (!all.has(lease)) tabsOf.delete(lease);
  for (const { key } of isLooking() ? onScreen(".lease") : []) {
    const listed = await call("GET", `v1/leases/${key}/tabs`).catch(() => ({ targetInfos: [] }));
    tabsOf.set(Number(key), listed.targetInfos);
  }
  const live = new Set([...tabsOf.values()].flat().map((tab) => tab.targetId));
  for (const tab of thumbnails.keys()) if (!live.has(tab)) replace(tab);
  draw();
  for (const { lease, key = "" } of onScreen(".tab")) {
    if (!isLooking()) return;
    const image = await request(`v1/leases/${lease}/tabs/${key}/thumbnail`).then((it) => it.blob(), () => {});
    if (image) replace(key, image);
    draw();
  }
}

/**
 * @param {string} tab
 * @param {Blob} [image]
 */
function replace(tab, image) {
  URL.revokeObjectURL(thumbnails.get(tab) ?? "");
  if (image) thumbnails.set(tab, URL.createObjectURL(image));
  else thumbnails.delete(tab);
}
