// Draws the live view around its picture.

import { nameOf, sessionOf } from "../agents.js";
import { isHelper } from "../api.js";
import { byId, h, onSubmit, setOpen, show } from "../dom.js";
import { state } from "../state.js";
import { sleep } from "../timers.js";
import { answerAsk } from "./helping.js";
import { command, look } from "./input.js";
import { focusKeyboard, passKeys } from "./keys.js";
import { passMouse } from "./mouse.js";
import { onStageResized, scale, zoomTo } from "./picture.js";
import { overlayView } from "./questions.js";
import { closeLive, hasControl, keepLinkAlive, setControl, showTab } from "./session.js";
import { passTouches } from "./touch.js";

/** @import { Live } from "../state.js" */

const ZOOM_STEP = 1.5;
const LOOK_INTERVAL = 1500;
const STATUSES = {
  agent: "You are only watching.",
  "this view": "You have control, and the agent waits.",
  "another view": "Another view has control.",
};
const CONTROL_LABELS = { agent: "Take control", "this view": "Give control back", "another view": "Take over" };

/** Call once, at the start. */
export function prepareLive() {
  passKeys();
  passMouse();
  passTouches();
  keepLinkAlive();
  new ResizeObserver(onStageResized).observe(byId("stage"));
  void keepLooking();
  // Safari lays its keyboard over the page, where other browsers shrink the page.
  visualViewport?.addEventListener("resize", () => {
    byId("live").style.setProperty("--visible-height", `${(visualViewport?.height ?? innerHeight) * (visualViewport?.scale ?? 1)}px`);
  });
}

/** A page may come to want a password with no input from the person. */
async function keepLooking() {
  for (;;) {
    if (hasControl() && !document.hidden) await look();
    await sleep(LOOK_INTERVAL);
  }
}

export function drawLive() {
  const { live } = state;
  const keyboard = /** @type {HTMLTextAreaElement} */ (byId("keyboard"));
  const couldType = !keyboard.disabled;
  const lastOverlay = byId("live-overlay").firstChild;
  const hadControl = byId("stage").classList.contains("controlled");

  keyboard.disabled = !hasControl() || Boolean(live?.question);
  byId("stage").classList.toggle("controlled", hasControl());
  show(byId("live-address"), live ? addressBar(live) : []);
  show(byId("live-title"), live ? titleBar(live) : []);
  show(byId("live-ask"), [live?.lease.ask && live.link !== "ended" && askView(live)]);
  show(byId("live-tabs"), [live && live.tabs.size > 1 && tabsView(live)]);
  show(byId("live-overlay"), [live && overlayView(live)]);
  show(byId("live-status"), live ? statusBar(live) : []);
  setOpen("live", Boolean(live));

  // The person may have begun to type an answer to the agent, whose rest must go nowhere else.
  if (byId("live-ask").querySelector("input:focus")) return;
  const overlay = byId("live-overlay").firstChild;
  if (overlay instanceof HTMLElement && (overlay !== lastOverlay || hadControl !== hasControl())) {
    /** @type {HTMLElement | null} */ (overlay.querySelector("[autofocus]"))?.focus();
  }
  if (!couldType && !keyboard.disabled && matchMedia("(hover)").matches) focusKeyboard();
}

/** @param {Live} live */
function addressBar(live) {
  const button = (/** @type {string} */ label, /** @type {string} */ sign, /** @type {string} */ method) =>
    h("button.sign", { "aria-label": label, title: label, disabled: !hasControl(), onclick: () => command(method) }, sign);
  return [
    button("Back", "←", "Tabmux.goBack"),
    button("Forward", "→", "Tabmux.goForward"),
    button("Reload", "↻", "Tabmux.reload"),
    addressView(live.tabs.get(live.tab ?? "")?.url ?? ""),
  ];
}

/**
 * The site is never cut short, since the end of its name says whose it is. A user's name before it is left out.
 * @param {string} address
 */
function addressView(address) {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url?.host) return h("p.address", {}, h("span.path", {}, address.slice(0, 500)));
  return h("p.address", {},
    h("strong.site", {}, `${url.protocol}//${url.host}`),
    h("span.path", {}, url.pathname + url.search + url.hash));
}

/** @param {Live} live */
function titleBar(live) {
  const control = { id: "control", disabled: live.link !== "open", onclick: () => setControl(live, !hasControl()) };
  return [
    h("h2.line", {}, nameOf(live.lease)),
    h("button.control", control, CONTROL_LABELS[live.holder]),
    !isHelper() && h("button.close", { onclick: closeLive }, "Close"),
  ];
}

/** @param {Live} live */
function askView(live) {
  const { ask } = live.lease;
  const isConsent = ask?.is_consent;
  // Otherwise Allow would take the place of Done, under the pointer.
  if (isConsent && ask.message !== live.firstAsk) return h("p.notice", {}, "This agent now asks for a login. Close this view to answer.");
  const note = h("input", { name: "note", placeholder: "A note for the agent", "aria-label": "A note for the agent", autocomplete: "off", maxlength: 2000 });
  const keep = h("input.keep", {
    name: "keep",
    placeholder: "Keep the login as…",
    "aria-label": "Keep the login as",
    autocomplete: "off",
    pattern: " *[\\w.\\-]* *",
    title: "Give a name of letters, digits and dashes, and later leases can have the login of the open tabs with --from saved:NAME",
  });
  return h("form.notice", { onsubmit: onSubmit((fields, outcome) => answerAsk(live, outcome, fields)) },
    h("p.words", { tabindex: 0 }, h("strong", {}, `${isConsent ? sessionOf(live.lease) : "The agent"} asks: `), ask?.message),
    note,
    !isConsent && keep,
    h("button.primary", { value: "done" }, isConsent ? "Allow" : "Done"),
    h("button", { value: "declined" }, isConsent ? "Refuse" : "Decline"));
}

/** @param {Live} live */
function tabsView(live) {
  const buttons = [...live.tabs.values()].map(({ targetId, title, url }) =>
    h("button.line", { "data-key": targetId, "aria-pressed": String(targetId === live.tab), onclick: () => showTab(live, targetId) }, title || url || "New tab"));
  return h("nav", { "aria-label": "Tabs" }, buttons);
}

/** @param {Live} live */
function statusBar(live) {
  let hint = hasControl() && h("span.hint", {}, " Shift+Esc moves the keyboard out of the tab.");
  if (hasControl() && live.mustClick) hint = h("strong", {}, " It had the tab while you were away: click where you want to type.");
  const status = live.message
    ? h("p.message", { role: "alert" }, live.message)
    : h("p.soft", { role: "status" }, STATUSES[live.holder], hint);
  return [
    status,
    h("button.typing.sign", { "aria-label": "Show the keyboard", disabled: !hasControl(), onclick: focusKeyboard }, "Aa"),
    h("button.out.sign", { "aria-label": "Zoom out", title: "Zoom out", onclick: () => zoomTo(scale() / ZOOM_STEP) }, "−"),
    h("button.in.sign", { "aria-label": "Zoom in", title: "Zoom in", onclick: () => zoomTo(scale() * ZOOM_STEP) }, "+"),
  ];
}
