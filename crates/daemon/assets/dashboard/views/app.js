// The page as a whole.

import { answerConsent, createBrowser } from "../actions.js";
import { allAgents, nameOf, sessionOf } from "../agents.js";
import { isHelper } from "../api.js";
import { h, onValue } from "../dom.js";
import { openLive } from "../live/session.js";
import { allLeases, state, update } from "../state.js";
import { clock, count, dotted } from "../words.js";
import { browserViews } from "./browsers.js";
import { eventsView } from "./events.js";
import { sessionViews } from "./sessions.js";

export function appView() {
  const isLive = state.status === "live";
  const header = h("header.row", {},
    h("img", { src: "dashboard/icon.svg", alt: "" }),
    h("h1", {}, "tabmux"),
    h(isLive ? "span.pill.on" : "span.pill", { role: "status" }, state.status),
    h("span.grow"),
    isLive && !isHelper() && h("button.primary", { onclick: createBrowser }, "New browser"));
  if (isHelper()) return [header, helperView()];
  if (state.status === "signed out") return [header, signInView()];
  if (!state.lastHeard) return [header, trayView()];
  return [header, trayView(), overview()];
}

/**
 * @param {string} title
 * @param {import("../dom.js").Child[]} parts
 */
function messageView(title, ...parts) {
  return h("main.card.empty", {}, h("h2", {}, title), parts);
}

function signInView() {
  const why = state.lastHeard
    ? "The daemon has started again, or this sign-in has run out. This command signs you in again."
    : "This command opens the dashboard with a link that works once.";
  return messageView("Sign in from a terminal", h("p.soft", {}, state.signInProblem || why), h("code", {}, "tabmux dashboard"));
}

/** What is behind the live view, for somebody who came by the link of an ask. */
function helperView() {
  const say = (/** @type {string} */ title, /** @type {string} */ text) => messageView(title, h("p.soft", {}, text));
  if (state.askOutcome === "answered") return say("Thank you", "The agent has your answer. You can close this tab.");
  if (state.askOutcome === "timed out") {
    return say("The agent has stopped waiting", "Its time ran out, so it has its tabs back and this link has expired. What you did in them stays.");
  }
  if (state.status === "signed out") return say("This link has expired", "The request was answered or withdrawn, or its time ran out. You no longer have control.");
  if (state.status === "disconnected") return say("The daemon does not answer", "This page keeps trying.");
  return say("Connecting…", "The agent's tab opens in a moment.");
}

function overview() {
  const isStale = state.status === "disconnected";
  const agents = allAgents();
  const asking = allLeases().filter((lease) => lease.ask).length;
  const search = h("input.search", {
    type: "search",
    value: state.search,
    placeholder: "Find an agent, folder, page or login",
    "aria-label": "Find an agent",
    oninput: onValue((text) => update(state, { search: text })),
  });
  return h(isStale ? "div.columns.stale" : "div.columns", { inert: isStale },
    h("main.stack", {},
      h("div.toolbar", {}, h("p.line", {}, dotted([count(agents.length, "agent"), asking && `${asking} asking`])), search),
      browserViews(agents),
      sessionViews()),
    eventsView());
}

/** What needs the person floats above the page, so that its coming moves no button. */
function trayView() {
  const notices = [];
  if (state.status === "disconnected") {
    const age = state.lastHeard ? ` What you see is from ${clock(state.lastHeard)}.` : "";
    notices.push(h("p.notice", { role: "alert", "data-key": "lost" }, `The daemon does not answer.${age} This page keeps trying.`));
  } else {
    notices.push(...allLeases().filter((lease) => lease.ask).map(askView));
    notices.push(...(state.health.warnings ?? []).map((warning) => h("p.notice", {}, warning)));
  }
  return notices.length > 0 && h("section.tray", { "aria-label": "Needs you", tabindex: 0 }, notices);
}

/**
 * A request for a login is answered here. Any other ask is answered in the lease's tabs.
 * @param {import("../types.js").Lease} lease
 */
function askView(lease) {
  const buttons = lease.ask?.is_consent
    ? [h("button.primary", { onclick: () => answerConsent(lease, "done") }, "Allow"), h("button", { onclick: () => answerConsent(lease, "declined") }, "Refuse")]
    : [h("button.primary", { onclick: () => openLive(lease) }, "Help")];
  // The agent chooses its own purpose, so a request for a login names only its session.
  const who = lease.ask?.is_consent ? sessionOf(lease) : nameOf(lease);
  // The key has the message, so that a click meant for one question never lands on the next.
  return h("div.notice.row", { role: "alert", "data-key": `${lease.id} ${lease.ask?.message}` },
    h("p.grow", {}, h("strong", {}, `${who} asks: `), lease.ask?.message),
    buttons);
}
