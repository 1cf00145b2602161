// One agent's row. Whatever the agent does, the row keeps its height, so that no button moves under the pointer.

import { block, endLease } from "../actions.js";
import { matches, nameOf, sessionOf, tabsOf } from "../agents.js";
import { h } from "../dom.js";
import { openHistory } from "../history.js";
import { openLive } from "../live/session.js";
import { state, toggle } from "../state.js";
import { ago, count, dotted } from "../words.js";

/** @import { Agent } from "../agents.js" */
/** @import { Lease, Page } from "../types.js" */

const TROUBLES = { crashed: "crashed", dialog: "stuck on a dialog", unresponsive: "not responding" };

/** @param {Agent} agent */
export function isFound(agent) {
  const { session, label, purpose, origin, host, folder, principal, sites } = agent.lease;
  const pages = tabsOf(agent).flatMap(({ page }) => [page.url, page.title]);
  return matches(state.search, [session, label, purpose, origin, host, folder, principal, ...sites, ...pages, ...warningsOf(agent)]);
}

/** @param {Agent} agent */
export function agentView(agent) {
  const { lease, leases } = agent;
  const name = nameOf(lease);
  const tabs = tabsOf(agent);
  const idle = Math.min(...leases.map((each) => each.idle_seconds));
  const memory = leases.reduce((sum, each) => sum + (each.memory_mb ?? 0), 0);
  const isDetailed = state.detailed.has(lease.id);
  const who = dotted([lease.host, lease.subagent && `subagent ${lease.subagent.id}`, lease.principal !== "local" && lease.principal, endOf(lease.folder), sessionOf(lease)]);
  const logins = lease.sites.length ? `Signed in to ${lease.sites.join(", ")}` : "No copied login";
  return h("article.agent", { "data-key": lease.id, "aria-label": name },
    h("div.summary", {},
      h("div.heading", {}, h("h3.line", {}, name), warningsOf(agent).map((warning) => h("span.pill.warn", {}, warning))),
      h("p.line.soft", {}, who),
      h("p.line.page", {}, tabs.findLast(({ page }) => page.present)?.page.url || "No page yet"),
      h("p.line.soft", {}, dotted([logins, `active ${ago(idle)}`, memory && `${memory} MB`, count(tabs.length, "tab")])),
      h("div.buttons", {},
        h("button", { onclick: () => openHistory(lease.session), "aria-label": `History of ${name}` }, "History"),
        h("button", { onclick: () => toggle(state.detailed, lease.id), "aria-expanded": String(isDetailed), "aria-label": `Details of ${name}` }, "Details"),
        h("button.danger", { onclick: () => endLease(lease), "aria-label": `End the lease ${name}` }, "End"),
        h("button.danger", { onclick: () => block(lease.session, name), "aria-label": `Block ${name}` }, "Block"))),
    h("div.tabs", {}, tabs.map((tab) => tabView(tab.lease, tab.page))),
    isDetailed && detailsView(agent));
}

/**
 * The end of a path says most, and a narrow row would cut that off.
 * @param {string | null} folder
 */
function endOf(folder) {
  const parts = folder?.split(/[\\/]/).filter(Boolean) ?? [];
  return parts.length > 2 ? `…/${parts.slice(-2).join("/")}` : folder;
}

/** @param {Agent} agent */
function warningsOf(agent) {
  /** @type {Set<string>} */
  const warnings = new Set();
  for (const lease of agent.leases) {
    if (lease.ask) warnings.add("needs you");
    if (lease.controlled) warnings.add("you have control");
    for (const { trouble } of lease.pages) {
      if (trouble) warnings.add(TROUBLES[trouble]);
    }
    if (lease.blocked.length) warnings.add("hit its fence");
  }
  return [...warnings];
}

/**
 * @param {Lease} lease
 * @param {Page} page
 */
function tabView(lease, page) {
  const thumbnail = state.thumbnails.get(page.id);
  const picture = thumbnail && !page.trouble
    ? h("img", { src: thumbnail, alt: "" })
    : h("span.blank", {}, page.trouble && TROUBLES[page.trouble]);
  return h("button.tab", { "data-key": page.id, onclick: () => openLive(lease, page.id) },
    picture,
    h("span.line", {}, page.title || page.url || "New tab"));
}

/** @param {Agent} agent */
function detailsView(agent) {
  const { lease, leases } = agent;
  const facts = {
    Lease: leases.map((each) => each.id).join(", "),
    Session: sessionOf(lease),
    Purpose: lease.purpose,
    Folder: lease.folder,
    Origin: lease.origin,
    Owner: lease.owner_pid && `pid ${lease.owner_pid}`,
    Jar: leases.at(-1)?.jar,
    Logins: lease.sites.join(", "),
    Fence: lease.only.join(", "),
    Blocked: leases.flatMap((each) => each.blocked).join(", "),
    Proxy: lease.proxy,
    Exposes: lease.expose_all ? "every port" : lease.expose.join(", "),
    Connections: String(leases.reduce((sum, each) => sum + each.connections, 0)),
    Recorded: lease.record && "requests and pictures",
    Pages: tabsOf(agent).map(({ page }) => page.url).join("\n"),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return h("dl.facts", {}, known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}
