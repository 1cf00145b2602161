// The person's keys, pasted text and composed text. They arrive in a field that is not seen, and is always emptied.

import { byId } from "../dom.js";
import { give, look, modifiersOf, paste } from "./input.js";

const SHIFT = 8;
/** Chrome on macOS leaves editing shortcuts to the system, so they are sent by name. @type {Record<string, string>} */
const SHORTCUTS = { a: "selectAll", z: "undo" };

const keyboard = /** @type {HTMLTextAreaElement} */ (byId("keyboard"));
let isComposing = false;
let lastPressed = "";

export function passKeys() {
  keyboard.addEventListener("keydown", onKey);
  keyboard.addEventListener("keyup", onKey);
  keyboard.addEventListener("paste", (event) => {
    event.preventDefault();
    finishComposing();
    const text = event.clipboardData?.getData("text/plain");
    if (text) paste(text);
  });
  keyboard.addEventListener("input", () => {
    if (!isComposing) sendTypedText();
  });
  keyboard.addEventListener("compositionstart", () => (isComposing = true));
  keyboard.addEventListener("compositionupdate", ({ data }) => {
    void give("Input.imeSetComposition", { text: data, selectionStart: data.length, selectionEnd: data.length });
  });
  keyboard.addEventListener("compositionend", commitComposition);
}

export function focusKeyboard() {
  keyboard.focus({ preventScroll: true });
}

export function dismissKeyboard() {
  keyboard.blur();
}

/** Call before the page's focus may move. A word that is being composed belongs to the field that it began in. */
export function finishComposing() {
  if (!isComposing) return;
  commitComposition();
  // The system's keyboard forgets its word when its field loses the focus.
  keyboard.blur();
  focusKeyboard();
}

function commitComposition() {
  if (!isComposing) return;
  isComposing = false;
  if (keyboard.value) void give("Input.insertText", { text: keyboard.value });
  else void give("Input.imeSetComposition", { text: "", selectionStart: 0, selectionEnd: 0 });
  keyboard.value = "";
}

/** A phone's keyboard gives text, and no keys. */
function sendTypedText() {
  const text = keyboard.value;
  keyboard.value = "";
  if (/^.$/u.test(text)) {
    void give("Input.dispatchKeyEvent", { type: "keyDown", key: text, text });
    void give("Input.dispatchKeyEvent", { type: "keyUp", key: text });
  } else if (/^\d+$/.test(text)) {
    // This is a code that the phone has offered, which boxes of one digit each take only as a paste.
    paste(text);
  } else if (text) {
    void give("Input.insertText", { text });
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, code, keyCode } = event;
  const isDown = event.type === "keydown";
  const isShortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const isPaste = (isShortcut && key.toLowerCase() === "v") || (event.shiftKey && key === "Insert");
  // Each of these reaches the field as an event of its own.
  if (event.isComposing || ["Unidentified", "Process", "Dead"].includes(key) || isPaste) return;
  event.preventDefault();
  if (key === "Escape" && event.shiftKey) {
    byId("control").focus();
    return;
  }
  const params = { key, code, windowsVirtualKeyCode: keyCode, modifiers: modifiersOf(event) };
  // The release of a key that chose from a list must not open that list again.
  const wasPressedHere = lastPressed === key;
  lastPressed = isDown ? key : "";
  if (!isDown) {
    const released = give("Input.dispatchKeyEvent", { ...params, type: "keyUp" });
    const opensList = key === " " || key === "F4" || (key === "ArrowDown" && event.altKey);
    if (opensList && wasPressedHere) void released.then(() => look("key"));
  } else if (isShortcut) {
    const commands = Object.hasOwn(SHORTCUTS, key) ? [SHORTCUTS[key]] : undefined;
    void give("Input.dispatchKeyEvent", { ...params, type: "rawKeyDown", commands });
  } else if (key === "Enter" || /^.$/u.test(key)) {
    // Alt and AltGr have had their effect on the character already.
    const text = key === "Enter" ? "\r" : key;
    void give("Input.dispatchKeyEvent", { ...params, type: "keyDown", text, modifiers: params.modifiers & SHIFT });
  } else {
    void give("Input.dispatchKeyEvent", { ...params, type: "rawKeyDown" });
  }
}
