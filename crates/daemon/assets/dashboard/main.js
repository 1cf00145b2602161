// Starts the dashboard, and draws it whenever its state changes.

import { explain, signIn } from "./api.js";
import { byId, setOpen, show } from "./dom.js";
import { closeHistory } from "./history.js";
import { closeLive } from "./live/session.js";
import { drawLive, prepareLive } from "./live/view.js";
import { cancelPrompt } from "./prompts.js";
import { allLeases, onChange, state, update } from "./state.js";
import { keepInStep, refresh } from "./sync.js";
import { appView } from "./views/app.js";
import { historyView } from "./views/history.js";
import { promptView } from "./views/prompt.js";

function draw() {
  const asks = allLeases().filter((lease) => lease.ask).length;
  document.title = asks && state.status === "live" ? `(${asks}) tabmux needs you` : "tabmux";
  show(byId("app"), appView());
  show(byId("history"), [state.history && historyView(state.history)]);
  setOpen("history", Boolean(state.history));
  show(byId("prompt"), [state.prompt && promptView(state.prompt)]);
  setOpen("prompt", Boolean(state.prompt));
  drawLive();
  show(byId("toast"), [state.toast]);
}

/** Runs at the start, and when the tab is given another link. */
async function enter() {
  closeLive();
  update(state, { status: "connecting", browsers: [], askOutcome: null, signInProblem: "" });
  try {
    await signIn();
  } catch (error) {
    update(state, { signInProblem: explain(error) });
  }
  await refresh();
}

/**
 * The browser closes a dialog on Escape. The state must follow, or open it again.
 * @param {string} id
 * @param {() => void} close
 */
function followEscape(id, close) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(id));
  dialog.addEventListener("close", () => {
    if (!dialog.open) close();
  });
}

onChange(draw);
prepareLive();
followEscape("history", closeHistory);
followEscape("prompt", cancelPrompt);
followEscape("live", closeLive);
addEventListener("hashchange", enter);
await enter();
keepInStep();
