// What the person does to the tab, sent in the order in which they did it.

import { sentence } from "../api.js";
import { state, update } from "../state.js";
import { sleep } from "../timers.js";
import { hasControl, sendToTab } from "./session.js";

/** @import { Live } from "../state.js" */
/** @import { Reply } from "./connection.js" */

/** A page may answer input with a dialog, and then later input waits only this long. */
const PATIENCE = 1000;
/** The daemon takes 32 MiB of base64. */
const MOST_FILE_BYTES = 20 * 1024 * 1024;

const TYPING = /KeyEvent|insertText|imeSetComposition|paste/;

/** Settles when the next input may be sent. @type {Promise<unknown>} */
let turn = Promise.resolve();

/**
 * @param {string} method
 * @param {object} [params]
 * @returns {Promise<Reply>}
 */
export async function give(method, params) {
  await turn;
  const { live } = state;
  if (live?.mustClick && TYPING.test(method)) return {};
  if (live?.mustClick && Object(params).type === "mousePressed") update(live, { mustClick: false });
  return hasControl() ? sendToTab(method, params) : {};
}

/** @param {MouseEvent | KeyboardEvent} event */
export function modifiersOf(event) {
  return Number(event.altKey) + 2 * Number(event.ctrlKey) + 4 * Number(event.metaKey) + 8 * Number(event.shiftKey);
}

/** @param {string} text */
export function paste(text) {
  void finishFirst(command("Tabmux.paste", { text }));
}

/**
 * Has later input wait for this. A paste takes the daemon several steps, and after a click in another site's frame the
 * keyboard takes a moment to get there.
 * @template Outcome
 * @param {Promise<Outcome>} input
 */
export function finishFirst(input) {
  turn = Promise.race([input, sleep(PATIENCE)]);
  return input;
}

/**
 * Like `give`, for a call whose failure the person should hear of.
 * @param {string} method
 * @param {object} [params]
 */
export async function command(method, params) {
  const { error } = await give(method, params);
  if (state.live) update(state.live, { message: error ? sentence(error.message) : "" });
}

/**
 * Finds out what the picture does not show.
 * @param {"click" | "key"} [after] the input that has just been given, if it is one that opens a list
 * @returns {Promise<{ isOverHandle?: boolean, isOverText?: boolean, isTyping?: boolean, fieldStart?: number }>}
 */
export async function look(after) {
  const { live } = state;
  if (!live || live.question) return {};
  const { tab } = live;
  const { result } = await give("Tabmux.describe", { after });
  if (!result || live.tab !== tab) return {};
  if (result.options && !live.question) update(live, { question: { kind: "list", options: result.options, filter: "" } });
  if (live.wantsPassword !== Boolean(result.wantsPassword)) update(live, { wantsPassword: !live.wantsPassword });
  return result;
}

/**
 * Answers the question that the view shows.
 * @param {Live} live
 * @param {string} method
 * @param {object} params
 */
export async function answer(live, method, params) {
  const { question } = live;
  await command(method, params);
  if (live.question === question) update(live, { question: null });
}

/**
 * @param {Live} live
 * @param {File[]} chosen
 */
export async function giveFiles(live, chosen) {
  if (chosen.reduce((sum, file) => sum + file.size, 0) > MOST_FILE_BYTES) {
    update(live, { message: `The live view takes ${MOST_FILE_BYTES / 1024 / 1024} MB of files at a time. Choose smaller ones.` });
    return;
  }
  try {
    const files = await Promise.all(chosen.map(async (file) => ({ name: file.name, type: file.type, data: await base64Of(file) })));
    await answer(live, "Tabmux.giveFiles", { files });
  } catch {
    update(live, { message: "That file cannot be read. Choose it again." });
  }
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result).split(";base64,").at(1) ?? ""));
    reader.addEventListener("error", reject);
    reader.readAsDataURL(file);
  });
}
