// What lies over the picture: the questions of the page and of Chrome, and the reason why there is no picture.

import { matches } from "../agents.js";
import { h, onSubmit, onValue } from "../dom.js";
import { update } from "../state.js";
import { answer, command, giveFiles } from "./input.js";
import { hasControl, setControl } from "./session.js";

/** @import { Live, Question } from "../state.js" */
/** @import { Child } from "../dom.js" */

/** A longer list gets a field to search it. */
const LONGEST_SHORT_LIST = 12;

/** @param {Live} live */
export function overlayView(live) {
  const { question } = live;
  if (question?.kind === "dialog") return dialogView(live, question);
  if (question?.kind === "list") return listView(live, question);
  if (question?.kind === "password") return passwordView(live, question);
  if (question?.kind === "files") return filesView(live, question);
  if (live.link === "ended") return false;
  if (live.link === "lost") return h("p.over.notice", { role: "alert" }, "The view is not connected, and nothing that you do is sent. Connecting again…");
  if (live.hasCrashed) return reloadView(live, "This tab has crashed.", "Reload it");
  if (live.wantsPassword) return reloadView(live, "This page wants a user name and a password.", "Sign in");
  if (live.hasPicture) return false;
  return h("p.over.notice", {}, live.tab || live.link === "connecting" ? "Waiting for the tab…" : "This lease has no tab.");
}

/**
 * @param {string} label
 * @param {Parameters<typeof onSubmit>[0]} submit the button's value is "cancel" for Escape too
 * @param {Child[]} parts
 */
function formView(label, submit, ...parts) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Escape" || !hasControl()) return;
    event.preventDefault();
    submit(new FormData(), "cancel");
  };
  return h("form.over.card", { "data-key": label, role: "alertdialog", "aria-label": label, onsubmit: onSubmit(submit), onkeydown }, parts);
}

function cancelButton() {
  return h("button.cancel", { value: "cancel", formnovalidate: true }, "Cancel");
}

/** @param {Live} live */
function takeControlButton(live) {
  return h("button.take", { type: "button", onclick: () => setControl(live, true) }, "Take control to answer");
}

/**
 * @param {Live} live
 * @param {Question & { kind: "dialog" }} dialog
 */
function dialogView(live, { type, message, defaultPrompt }) {
  const controls = [
    type === "prompt" && h("input.grow", { name: "text", value: defaultPrompt, "aria-label": "Your answer", autofocus: true }),
    h("button.primary", { value: "ok", autofocus: true }, "OK"),
    type !== "alert" && cancelButton(),
  ];
  return formView("The page asks",
    (fields, button) => answer(live, "Page.handleJavaScriptDialog", { accept: button === "ok", promptText: fields.get("text") ?? undefined }),
    h("p.words", { tabindex: 0 }, h("strong", {}, "The page says: "), message || "Leave this page?"),
    h("div.row", {}, hasControl() ? controls : takeControlButton(live)));
}

/**
 * @param {Live} live
 * @param {Question & { kind: "list" }} list
 */
function listView(live, list) {
  const found = list.options.filter((option) => matches(list.filter, [option.label]));
  const buttons = found.map(({ index, label, selected, disabled }) =>
    h("button", { "data-key": index, value: index, disabled, autofocus: selected, "aria-current": selected && "true" }, label || "(empty)"));
  const search = h("input", { type: "search", "aria-label": "Find in the list", placeholder: "Find", oninput: onValue((filter) => update(list, { filter })) });
  return formView("Choose from the list",
    (_, button) => answer(live, "Tabmux.choose", button === "cancel" ? {} : { index: Number(button) }),
    list.options.length > LONGEST_SHORT_LIST && search,
    h("div.options", { onkeydown: moveAmongButtons }, buttons),
    h("div.row", {}, cancelButton()));
}

/** @param {KeyboardEvent} event */
function moveAmongButtons(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const list = /** @type {HTMLElement} */ (event.currentTarget);
  const buttons = [...list.querySelectorAll("button")].filter((button) => !button.disabled);
  buttons[buttons.findIndex((button) => button === event.target) + step]?.focus();
}

/**
 * @param {Live} live
 * @param {Question & { kind: "password" }} challenge
 */
function passwordView(live, { origin, refusedName }) {
  // The browser must not offer to save these for the dashboard's own address.
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const isRefused = refusedName !== undefined;
  const submit = (/** @type {FormData} */ fields, /** @type {string} */ button) => {
    const isCancelled = button === "cancel";
    // The form goes at once, so that one for a second try begins empty.
    update(live, { question: null, lastSignIn: isCancelled ? null : { origin, username: String(fields.get("username")) } });
    return command("Tabmux.givePassword", isCancelled ? {} : Object.fromEntries(fields));
  };
  return formView("Sign in", submit,
    h("p", {}, "Sign in to ", h("strong", {}, origin)),
    isRefused && h("p.failed", {}, "The site did not accept that name and password."),
    h("label", {}, "User name", h("input", { name: "username", value: refusedName, autofocus: !isRefused, ...plain })),
    h("label", {}, "Password", h("input", { name: "password", type: "password", autofocus: isRefused, ...plain })),
    h("div.row", {}, h("button.primary", { value: "ok" }, "Sign in"), cancelButton()));
}

/**
 * @param {Live} live
 * @param {Question & { kind: "files" }} chooser
 */
function filesView(live, { multiple }) {
  const onchange = (/** @type {Event} */ event) => giveFiles(live, [...(/** @type {HTMLInputElement} */ (event.target).files ?? [])]);
  return formView("The page wants a file",
    () => update(live, { question: null }),
    h("label", {}, multiple ? "Choose files for the page" : "Choose a file for the page", h("input", { type: "file", multiple, autofocus: true, onchange })),
    h("div.row", {}, cancelButton()));
}

/**
 * @param {Live} live
 * @param {string} text
 * @param {string} label
 */
function reloadView(live, text, label) {
  const reload = h("button.primary", { onclick: () => command("Tabmux.reload") }, label);
  return h("div.over.card", { "data-key": label, role: "alert" }, h("p", {}, text), h("div.row", {}, hasControl() ? reload : takeControlButton(live)));
}
