// The person's fingers. The page is one for a mouse, so each gesture becomes what a mouse would do.
//
// | Gesture                                                    | Effect                                   |
// | a tap                                                      | a click                                  |
// | a move                                                     | moves the picture, then scrolls the page |
// | a move from a slider, after a pause, or sideways unzoomed  | a drag                                   |
// | two fingers                                                | zoom and move the picture                |

import { byId } from "../dom.js";
import { finishFirst, give, look } from "./input.js";
import { dismissKeyboard, finishComposing, focusKeyboard } from "./keys.js";
import { canPanSideways, inPage, pan, scale, zoomTo, zoomToRead } from "./picture.js";
import { hasControl } from "./session.js";

/** @import { Point } from "./picture.js" */

/**
 * @typedef {object} Gesture
 * @property {"undecided" | "scroll" | "drag" | "pinch"} kind
 * @property {PointerEvent} start
 * @property {Awaited<ReturnType<typeof look>> | undefined} target what is under its start, once the page has said
 */

/** A finger that moves less than this has tapped. */
const SLOP = 8;
const LONG_PRESS = 400;
/** A move waits this long to learn whether it began on a slider. */
const LOOK_PATIENCE = 250;

const stage = byId("stage");
/** Where each finger last was. @type {Map<number, Point>} */
const fingers = new Map();
/** @type {Gesture | undefined} */
let gesture;

export function passTouches() {
  const ofTouch = (/** @type {(event: PointerEvent) => void} */ handle) => (/** @type {PointerEvent} */ event) => {
    if (event.pointerType === "touch") handle(event);
  };
  stage.addEventListener("pointerdown", ofTouch(onDown));
  stage.addEventListener("pointermove", ofTouch(onMove));
  stage.addEventListener("pointerup", ofTouch(onUp));
  stage.addEventListener("pointercancel", ofTouch(onUp));
  // The browser would otherwise follow a tap with a mouse's events, and move the focus.
  stage.addEventListener("touchend", (event) => event.cancelable && event.preventDefault());
}

/**
 * @param {"mouseMoved" | "mousePressed" | "mouseReleased"} type
 * @param {Point} point
 */
function sendButton(type, point) {
  const buttons = type === "mouseReleased" ? 0 : 1;
  return give("Input.dispatchMouseEvent", { type, ...inPage(point), button: "left", buttons, clickCount: 1 });
}

/** @param {PointerEvent} event */
function onDown(event) {
  if (event.isPrimary) fingers.clear();
  fingers.set(event.pointerId, event);
  if (fingers.size > 1 && gesture) {
    if (gesture.kind === "drag") void sendButton("mouseReleased", [...fingers.values()][0]);
    gesture.kind = "pinch";
    return;
  }
  /** @type {Gesture} */
  const begun = { kind: "undecided", start: event, target: hasControl() ? undefined : {} };
  gesture = begun;
  if (!isOnPicture(begun)) return;
  void give("Input.dispatchMouseEvent", { type: "mouseMoved", ...inPage(event) })
    .then(() => look())
    .then((target) => (begun.target = target));
}

/** @param {PointerEvent} event */
function onMove(event) {
  const last = fingers.get(event.pointerId);
  if (!gesture || !last) return;
  if (gesture.kind === "undecided" && !decide(gesture, event, LOOK_PATIENCE)) return;
  follow(gesture, last, event);
  fingers.set(event.pointerId, event);
}

/** @param {PointerEvent} event */
function onUp(event) {
  const last = fingers.get(event.pointerId);
  if (!gesture || !last) return;
  const isLifted = event.type === "pointerup";
  if (isLifted && gesture.kind === "undecided") {
    if (decide(gesture, event, 0)) follow(gesture, last, event);
    else tap(gesture);
  }
  if (gesture.kind === "drag") void sendButton("mouseReleased", isLifted ? event : last);
  fingers.delete(event.pointerId);
  if (fingers.size === 0) gesture = undefined;
}

/**
 * Gives whether the gesture is known to be more than a tap.
 * @param {Gesture} undecided
 * @param {PointerEvent} event
 * @param {number} patience how long after the start to wait for what is under it
 */
function decide(undecided, event, patience) {
  const { start, target } = undecided;
  const across = Math.abs(event.clientX - start.clientX);
  const down = Math.abs(event.clientY - start.clientY);
  const age = event.timeStamp - start.timeStamp;
  if (Math.hypot(across, down) < SLOP || (!target && age < patience)) return false;
  const meansDrag = target?.isOverHandle || age > LONG_PRESS || (across > down && !canPanSideways());
  undecided.kind = meansDrag && hasControl() && isOnPicture(undecided) ? "drag" : "scroll";
  if (undecided.kind === "drag") {
    finishComposing();
    void sendButton("mousePressed", start);
  }
  return true;
}

/**
 * @param {Gesture} decided
 * @param {Point} last where the finger was
 * @param {PointerEvent} event
 */
function follow({ kind, start }, last, event) {
  if (kind === "drag") {
    void sendButton("mouseMoved", event);
  } else if (kind === "pinch") {
    pinch(last, event);
  } else {
    const left = pan(last.clientX - event.clientX, last.clientY - event.clientY);
    const wheel = { type: "mouseWheel", ...inPage(start), deltaX: left.x / scale(), deltaY: left.y / scale() };
    if (left.x || left.y) void give("Input.dispatchMouseEvent", wheel);
  }
}

/**
 * @param {Point} last
 * @param {PointerEvent} event
 */
function pinch(last, event) {
  const other = [...fingers.values()].find((finger) => finger !== last);
  if (!other) return;
  const distanceTo = (/** @type {Point} */ point) => Math.hypot(point.clientX - other.clientX, point.clientY - other.clientY) || 1;
  const between = { clientX: (last.clientX + other.clientX) / 2, clientY: (last.clientY + other.clientY) / 2 };
  zoomTo((scale() * distanceTo(event)) / distanceTo(last), between);
  pan((last.clientX - event.clientX) / 2, (last.clientY - event.clientY) / 2);
}

/** @param {Gesture} tapped */
function tap(tapped) {
  const { start, target } = tapped;
  if (!hasControl() || !isOnPicture(tapped)) return;
  finishComposing();
  void sendButton("mousePressed", start);
  const released = finishFirst(sendButton("mouseReleased", start));
  // A phone shows its keyboard only during a touch, which is before the page has said what the tap did.
  if (!target || target.isOverText) focusKeyboard();
  void released.then(() => look("click")).then(({ isTyping, fieldStart }) => {
    if (!isTyping) return dismissKeyboard();
    focusKeyboard();
    zoomToRead(start, fieldStart);
  });
}

/** @param {Gesture} begun */
function isOnPicture({ start }) {
  return start.target === byId("screen");
}
