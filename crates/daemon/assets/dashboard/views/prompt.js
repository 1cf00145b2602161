// The modal question.

import { h, onSubmit } from "../dom.js";
import { cancelPrompt, runAction } from "../prompts.js";

/** @param {import("../state.js").Prompt} prompt */
export function promptView(prompt) {
  const { title, text, field, isWorking, problem } = prompt;
  const labels = Object.keys(prompt.actions);
  const onsubmit = onSubmit((fields, label) => label && runAction(prompt, label, String(fields.get("text") ?? "")));
  const input = field && h("input", { name: "text", value: field.value, readonly: Boolean(field.value), autofocus: true, autocomplete: "off" });
  const buttons = labels.map((label, index) =>
    h(index ? "button.danger" : "button.primary", { value: label, "aria-disabled": String(Boolean(isWorking)) }, label));
  return h("form.stack", { onsubmit, "data-key": title },
    h("h2", { id: "prompt-title" }, title),
    h("p.soft", {}, text),
    field && h("label", {}, field.label, input),
    h(problem ? "p.outcome.failed" : "p.outcome.soft", { role: "alert" }, isWorking ? "Working…" : problem),
    h("div.row", {},
      h("button.cancel", { type: "button", disabled: isWorking, onclick: cancelPrompt }, labels.length ? "Cancel" : "Close"),
      buttons));
}
