// The person's mouse, fingers, keys and clipboard, as CDP's input.

/** @typedef {(method: string, params: object) => unknown} Send */

const BUTTONS = ["left", "middle", "right"];
/** A finger that moves further than this scrolls. */
const SLOP = 8;

/** @param {MouseEvent | KeyboardEvent} event */
const modifiersOf = (event) => Number(event.altKey) + 2 * Number(event.ctrlKey) + 4 * Number(event.metaKey) + 8 * Number(event.shiftKey);

/**
 * @param {HTMLElement} screen shows the page, whose own width `pageWidth` gives
 * @param {HTMLElement} keyboard
 * @param {() => number} pageWidth
 * @param {Send} send
 */
export function passPointer(screen, keyboard, pageWidth, send) {
  const scale = () => pageWidth() / screen.clientWidth;
  /** @type {(type: string, event: MouseEvent, more?: object) => unknown} */
  const mouse = (type, event, more) => {
    const { left, top } = screen.getBoundingClientRect();
    const at = { x: (event.clientX - left) * scale(), y: (event.clientY - top) * scale() };
    return send("Input.dispatchMouseEvent", { type, ...at, modifiers: modifiersOf(event), buttons: event.buttons, ...more });
  };
  for (const [name, type] of /** @type {const} */ ([["mousedown", "mousePressed"], ["mouseup", "mouseReleased"]])) {
    screen.addEventListener(name, (event) => {
      event.preventDefault();
      keyboard.focus();
      mouse(type, event, { button: BUTTONS[event.button] ?? "none", clickCount: event.detail || 1 });
    });
  }
  /** @type {PointerEvent | undefined} */
  let last;
  screen.addEventListener("pointerdown", (event) => (last = event));
  screen.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "touch") return void mouse("mouseMoved", event, { button: event.buttons & 1 ? "left" : "none" });
    const [deltaX, deltaY] = last ? [last.clientX - event.clientX, last.clientY - event.clientY] : [0, 0];
    if (Math.hypot(deltaX, deltaY) < SLOP) return;
    last = event;
    mouse("mouseWheel", event, { buttons: 0, deltaX: deltaX * scale(), deltaY: deltaY * scale() });
  });
  screen.addEventListener("wheel", (event) => {
    event.preventDefault();
    mouse("mouseWheel", event, { deltaX: event.deltaX, deltaY: event.deltaY });
  }, { passive: false });
  screen.addEventListener("contextmenu", (event) => event.preventDefault());
}

/**
 * Pasted and composed text arrives in the field, and is sent as text.
 * @param {HTMLTextAreaElement} keyboard
 * @param {Send} send
 * @param {() => void} leave
 */
export function passKeys(keyboard, send, leave) {
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    const { key, code, keyCode, type } = event;
    const isShortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    if (event.isComposing || ["Unidentified", "Process", "Dead"].includes(key) || (isShortcut && key.toLowerCase() === "v")) return;
    event.preventDefault();
    if (key === "Escape" && event.shiftKey) return leave();
    const text = type === "keyup" || isShortcut ? undefined : key === "Enter" ? "\r" : /^.$/u.exec(key)?.[0];
    const commands = type === "keydown" && isShortcut && key === "a" ? ["selectAll"] : undefined;
    const modifiers = text ? modifiersOf(event) & 8 : modifiersOf(event);
    send("Input.dispatchKeyEvent", { type: type === "keyup" ? "keyUp" : text ? "keyDown" : "rawKeyDown", key, code, text, windowsVirtualKeyCode: keyCode, modifiers, commands });
  };
  const flush = (/** @type {Event} */ event) => {
    if (event instanceof InputEvent && event.isComposing) return;
    if (keyboard.value) send("Input.insertText", { text: keyboard.value });
    keyboard.value = "";
  };
  for (const name of /** @type {const} */ (["keydown", "keyup"])) keyboard.addEventListener(name, onKey);
  for (const name of ["input", "compositionend"]) keyboard.addEventListener(name, flush);
}
