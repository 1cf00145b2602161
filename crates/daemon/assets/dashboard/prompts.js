// Asking the person before something is done, and telling them afterwards.

import { explain } from "./api.js";
import { state, update } from "./state.js";

/** @import { Prompt } from "./state.js" */

const TOAST_TIME = 8000;

/** @param {string} text */
export function toast(text) {
  update(state, { toast: text });
  setTimeout(() => {
    if (state.toast === text) update(state, { toast: "" });
  }, TOAST_TIME);
}

/** @param {Prompt} prompt */
export function ask(prompt) {
  update(state, { prompt });
}

/** What has begun cannot be cancelled, so the prompt stays until that is done. */
export function cancelPrompt() {
  update(state, { prompt: state.prompt?.isWorking ? state.prompt : null });
}

/**
 * @param {Prompt} prompt
 * @param {string} label of the action
 * @param {string} text of the prompt's field
 */
export async function runAction(prompt, label, text) {
  if (prompt.isWorking) return;
  update(prompt, { isWorking: true, problem: "" });
  try {
    await prompt.actions[label](text);
    if (state.prompt === prompt) update(state, { prompt: null });
  } catch (error) {
    update(prompt, { isWorking: false, problem: explain(error) });
  }
}
