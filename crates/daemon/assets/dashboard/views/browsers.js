// The browsers, each with its agents.

import { copyDialUrl, terminate, toggleLog } from "../actions.js";
import { h } from "../dom.js";
import { state, toggle } from "../state.js";
import { clock, count, dotted } from "../words.js";
import { agentView, isFound } from "./agent.js";

/** @import { Agent } from "../agents.js" */
/** @import { Browser, Call } from "../types.js" */

/** @param {Agent[]} agents */
export function browserViews(agents) {
  const browsers = [...state.browsers];
  for (const { name } of state.keptBrowsers) {
    if (browsers.every((browser) => browser.name !== name)) browsers.push({ name, kind: "kept", pid: null, headless: false, leases: [] });
  }
  if (browsers.length === 0) {
    const hint = h("p.soft", {}, "An agent gets one with this command, and then shows here with its tabs.");
    return [h("div.card.empty", {}, h("h2", {}, "No browser is running"), hint, h("code", {}, "tabmux up"))];
  }
  const views = [];
  for (const browser of browsers) {
    // An agent that has launched a browser is shown under its latest.
    const own = agents.filter((agent) => browser.leases.some((lease) => lease === agent.leases.at(-1)));
    const found = own.filter(isFound);
    const isOnlyPlanned = !browser.pid && browser.leases.length > 0 && own.length === 0;
    if (!isOnlyPlanned && (found.length > 0 || !state.search.trim())) views.push(browserView(browser, found));
  }
  return views.length ? views : [h("p.soft", {}, "No running agent matches that.")];
}

/**
 * @param {Browser} browser
 * @param {Agent[]} agents
 */
function browserView(browser, agents) {
  const { name, kind, pid } = browser;
  const isOpen = !state.foldedBrowsers.has(name) || Boolean(state.search.trim());
  const runs = Boolean(pid) || kind === "mine";
  const memory = state.health.memory_mb?.[name];
  const dialUrl = state.keptBrowsers.find((kept) => kept.name === name)?.dial_url;
  const about = dotted([count(agents.length, "agent"), kind === "mine" ? "your Chrome" : kind, pid && browser.headless && "headless", memory && `${memory} MB`]);
  const heading = h("div.heading", {},
    h("h2", {}, h("button.disclosure", { "aria-expanded": String(isOpen), onclick: () => toggle(state.foldedBrowsers, name) }, name)),
    h(runs ? "span.pill.on" : "span.pill", {}, runs ? "running" : "stopped"),
    h("span.about.soft.line", {}, about),
    h("button.danger", { onclick: () => terminate(browser), "aria-label": `Terminate ${name}` }, kind === "mine" ? "End all" : "Terminate"));
  const contents = [
    dialUrl && h("div.dial", {}, h("code.line", {}, `${dialUrl}&token=…`), h("button", { onclick: () => copyDialUrl(name, dialUrl) }, "Copy")),
    ...agents.map(agentView),
    runs && logView(name),
  ];
  return h("section.card", { "data-key": name, "aria-label": `Browser ${name}` }, heading, isOpen && contents);
}

/** @param {string} browser */
function logView(browser) {
  const calls = state.logs.get(browser);
  return h("div.commands", {},
    h("button.disclosure.soft", { "aria-expanded": String(Boolean(calls)), onclick: () => toggleLog(browser) }, "Command log"),
    calls && h("div.log", { tabindex: 0, role: "group", "aria-label": `Calls in ${browser}` }, calls.length ? calls.toReversed().map(callView) : "No calls yet."));
}

/** @param {Call} call */
function callView({ time, method, ms, failed }) {
  return h(failed ? "div.call.failed" : "div.call", {},
    h("span.soft", {}, clock(time)),
    h("span.grow", {}, failed ? `${method} failed` : method),
    h("span.soft", {}, `${ms.toFixed(1)} ms`));
}
