// The picture of the tab: its frames, its zoom, and where a point of it is in the page.

import { byId } from "../dom.js";
import { state, update } from "../state.js";

/** @import { Live } from "../state.js" */
/** @typedef {{ clientX: number, clientY: number }} Point a place on the person's own screen */

const LARGEST_SCALE = 3;
/** A page's text can be read at this scale. */
const READABLE_SCALE = 0.8;
const FIELD_MARGIN = 30;

const stage = byId("stage");
const screen = /** @type {HTMLImageElement} */ (byId("screen"));
/** The size of the tab, in its own pixels. */
const page = { width: 1, height: 1 };
/** Where in the page the field is that was last tapped. @type {{ x: number, y: number } | undefined} */
let field;

/**
 * @param {Live} live
 * @param {string} jpeg in base64
 * @param {{ deviceWidth: number, deviceHeight: number }} metadata
 */
export function showFrame(live, jpeg, metadata) {
  screen.src = `data:image/jpeg;base64,${jpeg}`;
  screen.hidden = false;
  page.width = metadata.deviceWidth;
  page.height = metadata.deviceHeight;
  resizePicture();
  if (!live.hasPicture) update(live, { hasPicture: true });
}

export function clearPicture() {
  field = undefined;
  screen.hidden = true;
  screen.removeAttribute("src");
  if (state.live) update(state.live, { hasPicture: false });
}

function resizePicture() {
  screen.style.width = `${Math.floor(page.width * scale())}px`;
  screen.style.height = `${Math.floor(page.height * scale())}px`;
}

/** How many of the person's pixels one of the page's takes. */
export function scale() {
  return Math.max(state.live?.scale ?? 0, fittingScale());
}

function fittingScale() {
  return Math.min(stage.offsetWidth / page.width, stage.offsetHeight / page.height, LARGEST_SCALE);
}

/** @param {Point} point */
export function inPage({ clientX, clientY }) {
  const { left, top, width } = screen.getBoundingClientRect();
  const factor = page.width / width;
  return { x: (clientX - left) * factor, y: (clientY - top) * factor };
}

/**
 * @param {number} wanted the new scale
 * @param {Point} [anchor] stays over the same part of the page
 */
export function zoomTo(wanted, anchor = middle()) {
  if (!state.live || screen.hidden) return;
  const held = inPage(anchor);
  update(state.live, { scale: wanted > fittingScale() * 1.01 ? Math.min(wanted, LARGEST_SCALE) : null });
  resizePicture();
  const moved = inPage(anchor);
  pan((held.x - moved.x) * scale(), (held.y - moved.y) * scale());
}

/**
 * Makes a field that has been tapped large enough to read.
 * @param {Point} point
 * @param {number | undefined} fieldStart the field's left edge in the page, if that is known
 */
export function zoomToRead(point, fieldStart) {
  const tapped = inPage(point);
  field = { x: fieldStart ?? tapped.x, y: tapped.y };
  if (scale() < READABLE_SCALE) zoomTo(READABLE_SCALE, point);
  revealField();
}

/** Call when the stage has a new size, as it has when a phone's keyboard opens. */
export function onStageResized() {
  resizePicture();
  if (document.activeElement === byId("keyboard")) revealField();
}

function revealField() {
  if (!field) return;
  const x = field.x * scale() + screen.offsetLeft - stage.scrollLeft;
  const y = field.y * scale() + screen.offsetTop - stage.scrollTop;
  if (x < 0 || x > stage.offsetWidth / 2) pan(x - FIELD_MARGIN, 0);
  if (y < FIELD_MARGIN || y > stage.offsetHeight - FIELD_MARGIN) pan(0, y - stage.offsetHeight / 2);
}

/**
 * Moves the picture within its stage. Gives the part of the move for which there was no room.
 * @param {number} x
 * @param {number} y
 */
export function pan(x, y) {
  const { scrollLeft, scrollTop } = stage;
  stage.scrollBy(x, y);
  const left = (/** @type {number} */ wanted, /** @type {number} */ moved) => (Math.abs(wanted - moved) < 1 ? 0 : wanted - moved);
  return { x: left(x, stage.scrollLeft - scrollLeft), y: left(y, stage.scrollTop - scrollTop) };
}

export function canPanSideways() {
  return stage.scrollWidth > stage.clientWidth + 1;
}

/** @returns {Point} */
function middle() {
  const { left, top, width, height } = stage.getBoundingClientRect();
  return { clientX: left + width / 2, clientY: top + height / 2 };
}
