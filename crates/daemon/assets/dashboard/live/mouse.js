// The person's mouse and wheel.

import { byId } from "../dom.js";
import { finishFirst, give, look, modifiersOf } from "./input.js";
import { finishComposing, focusKeyboard } from "./keys.js";
import { inPage, pan, scale, zoomTo } from "./picture.js";
import { hasControl } from "./session.js";

const BUTTONS = ["left", "middle", "right"];
/** A wheel that turns this far with Ctrl held, as a touchpad's pinch does, zooms by a factor of e. */
const WHEEL_PER_ZOOM = 200;

const screen = byId("screen");
/** Whether a button went down over the picture, and is still down. */
let isDragging = false;

export function passMouse() {
  screen.addEventListener("mousedown", onPress);
  // A drag goes on outside the picture, and may end there.
  addEventListener("mousemove", onMove);
  addEventListener("mouseup", onRelease);
  screen.addEventListener("wheel", onWheel, { passive: false });
  screen.addEventListener("contextmenu", (event) => event.preventDefault());
}

/**
 * @param {string} type
 * @param {MouseEvent} event
 * @param {object} more
 */
function sendMouse(type, event, more) {
  return give("Input.dispatchMouseEvent", { type, ...inPage(event), modifiers: modifiersOf(event), buttons: event.buttons, ...more });
}

/** @param {MouseEvent} event */
function buttonOf(event) {
  return { button: BUTTONS[event.button] ?? "none", clickCount: event.detail || 1 };
}

/** @param {MouseEvent} event */
function onPress(event) {
  if (!hasControl()) return;
  event.preventDefault();
  finishComposing();
  focusKeyboard();
  isDragging = true;
  void sendMouse("mousePressed", event, buttonOf(event));
}

/** @param {MouseEvent} event */
function onMove(event) {
  if (isDragging || event.target === screen) {
    void sendMouse("mouseMoved", event, { button: isDragging && event.buttons & 1 ? "left" : "none" });
  }
}

/** @param {MouseEvent} event */
function onRelease(event) {
  if (!isDragging) return;
  isDragging = event.buttons !== 0;
  void finishFirst(sendMouse("mouseReleased", event, buttonOf(event))).then(() => look("click"));
}

/** @param {WheelEvent} event */
function onWheel(event) {
  event.preventDefault();
  if (event.ctrlKey) {
    zoomTo(scale() * Math.exp(-event.deltaY / WHEEL_PER_ZOOM), event);
    return;
  }
  const left = pan(event.deltaX, event.deltaY);
  if (left.x || left.y) void sendMouse("mouseWheel", event, { deltaX: left.x, deltaY: left.y });
}
