// The browsers, their leases, and the events.
import { call } from "./api.js";
import { h, prompt, toast } from "./dom.js";
import { openLive } from "./live.js";
import { tabsOf, thumbnails } from "./tabs.js";

/**
 * @typedef {import("./api.js").Browser} Browser
 * @typedef {import("./api.js").Lease} Lease
 * @typedef {{ time: string, method: string, ms: number, failed: boolean }} Call
 * @typedef {{ browsers: Browser[], named: { name: string, dial_url: string }[], events: Record<string, string>[],
 *   health: { version?: string, warnings?: string[], memory_mb?: Record<string, number> }, logs: Map<string, Call[]>,
 *   refresh: () => unknown }} State `logs` has those that are open.
 */

/** @param {string} time */
const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
/** @param {number} seconds */
const ago = (seconds) => (seconds < 5 ? "now" : seconds < 120 ? `${seconds} s ago` : seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`);
/** @param {Lease} lease */
const nameOf = (lease) => lease.purpose ?? lease.origin ?? lease.session;

export function create() {
  const name = h("input", { name: "name", required: true, autofocus: true, autocomplete: "off", placeholder: "work" });
  const body = [h("p.soft", {}, "A kept browser, which agents dial by its name. Its logins last."), h("label", {}, "Name", name)];
  prompt("New browser", body, { Create: (form) => call("POST", "sessions", { name: form.get("name"), who: "dashboard" }) });
}

/** @param {Browser} browser */
function terminate({ name, kind }) {
  const remove = (/** @type {boolean} */ keep) => () => call("DELETE", `sessions/${name}?keepProfile=${keep}`);
  const text = kind === "kept" ? "Its leases end. Deleting its profile also signs it out of everything, for good." : "Its leases end, and their tabs close.";
  prompt(`Terminate ${name}?`, [h("p.soft", {}, text)], kind === "kept"
    ? { "Keep the profile": remove(true), "Delete the profile": remove(false) }
    : { Terminate: () => call("POST", "v1/down", { browser: name }) });
}

/** @param {Lease} lease */
function leaseView(lease) {
  const facts = {
    Session: lease.session + (lease.label ? ` (${lease.label})` : ""),
    Who: [lease.origin, lease.principal !== "local" && lease.principal].filter(Boolean).join(", "),
    Owner: lease.owner_pid && `pid ${lease.owner_pid}`,
    Jar: lease.jar,
    Logins: lease.sites.join(", "),
    Fence: lease.only.join(", "),
    Blocked: lease.blocked.join(", "),
    Proxy: lease.proxy,
    Exposes: lease.expose_all ? "every port" : lease.expose.join(", "),
    Connections: String(lease.connections),
    "Last active": ago(lease.idle_seconds),
  };
  const end = () => prompt("End this lease?", [h("p.soft", {}, `The tabs of “${nameOf(lease)}” close, and its URL stops working.`)], {
    "End the lease": () => call("DELETE", `v1/leases/${lease.id}`),
  });
  const tabs = (tabsOf.get(lease.id) ?? []).map(({ targetId, title, url }) =>
    h("button.tab", { "data-key": targetId, "data-lease": lease.id, title: url, onclick: () => openLive(lease, targetId) },
      thumbnails.has(targetId) ? h("img", { src: thumbnails.get(targetId), alt: "" }) : h("span.blank"),
      h("span.title", {}, title || url || "New tab")));
  return h("article.lease", { "data-key": lease.id },
    h("div.row", {},
      h("h3.grow", {}, nameOf(lease)),
      lease.ask && h("span.pill.warn", {}, "needs you"),
      lease.controlled && h("span.pill.warn", {}, "you have control"),
      h("button", { onclick: end, "aria-label": `End the lease ${nameOf(lease)}` }, "End")),
    h("dl.facts", {}, Object.entries(facts).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)))),
    lease.tabs ? h("div.tabs", {}, tabs) : h("p.soft", {}, "No tabs yet."));
}

/**
 * @param {Browser} browser
 * @param {State} state
 */
function browserView(browser, { named, health, logs, refresh }) {
  const { name, kind, pid, leases } = browser;
  const [dial, memory, calls] = [named.find((it) => it.name === name)?.dial_url, health.memory_mb?.[name], logs.get(name)];
  const runs = Boolean(pid) || kind === "mine";
  const copy = async () => navigator.clipboard.writeText(dial ?? "");
  const ontoggle = (/** @type {ToggleEvent} */ { newState }) => {
    if (newState === "open") logs.set(name, calls ?? []);
    else logs.delete(name);
    refresh();
  };
  const lines = (calls ?? []).toReversed().map(({ time, method, ms, failed }) =>
    h(failed ? "div.failed" : "div", {}, h("span.soft", {}, clock(time)), h("span.grow", {}, method + (failed ? " failed" : "")), h("span.soft", {}, `${ms.toFixed(1)} ms`)));
  return h("section.card", { "data-key": name, "aria-label": `Browser ${name}` },
    h("div.row", {},
      h("h2", {}, name),
      h(runs ? "span.pill.on" : "span.pill", {}, runs ? "running" : "stopped"),
      h("span.soft.grow.about", {}, [kind === "mine" ? "your Chrome" : kind, pid && browser.headless && "headless", memory && `${memory} MB`].filter(Boolean).join(" · ")),
      h("button.danger", { onclick: () => terminate(browser), "aria-label": `Terminate ${name}` }, kind === "mine" ? "End all" : "Terminate")),
    dial && h("div.row.dial", { "data-key": "dial" },
      h("code.grow", {}, dial),
      h("button", { onclick: () => copy().then(() => toast("Copied. A client adds &token=… to it."), () => toast("Select the URL, and copy it.")) }, "Copy")),
    leases.map(leaseView),
    runs && h("details", { open: Boolean(calls), ontoggle }, h("summary", {}, "Command log"), h("div.log", { tabindex: 0 }, lines.length ? lines : "No calls yet.")));
}

/**
 * A request for a login is answered here. Any other ask is answered in the lease's tabs.
 * @param {Lease} lease
 */
function askNotice(lease) {
  const who = lease.label ? `${lease.session}/${lease.label}` : lease.session;
  const answer = (/** @type {string} */ outcome) => call("POST", `v1/leases/${lease.id}/answer`, { outcome, question: lease.ask?.message }).catch((error) => toast(error.message));
  const buttons = lease.ask?.is_consent
    ? [h("button.primary", { onclick: () => answer("done") }, "Allow"), h("button", { onclick: () => answer("declined") }, "Refuse")]
    : [h("button.primary", { onclick: () => openLive(lease) }, "Help")];
  // The key has the message, so that a click meant for one question never lands on the next.
  return h("div.notice.row", { role: "alert", "data-key": `ask${lease.id} ${lease.ask?.message}` },
    h("p.grow", {}, h("strong", {}, `${who} asks: `), lease.ask?.message),
    ...buttons);
}

/** @param {State} state */
export function overview(state) {
  const asking = state.browsers.flatMap((browser) => browser.leases).filter((lease) => lease.ask);
  const stopped = state.named.filter(({ name }) => state.browsers.every((browser) => browser.name !== name));
  const browsers = [...state.browsers, ...stopped.map(({ name }) => ({ name, kind: "kept", pid: null, headless: false, leases: [] }))];
  const events = state.events.toReversed().map(({ time, event, session, browser, name, link, reason, outcome, host }) =>
    h("li", {}, h("time", {}, clock(time)), h("span", {}, event.replace("-", " "), " ", h("span.soft", {}, [session ?? browser ?? name ?? link, reason ?? outcome ?? host].filter(Boolean).join(": ")))));
  const empty = h("div.card.empty", {}, h("h2", {}, "No browser is running"), h("p.soft", {}, "An agent gets one with this command, and then shows here with its tabs."), h("code", {}, "tabmux up"));
  return [
    ...asking.map(askNotice),
    ...(state.health.warnings ?? []).map((warning) => h("p.notice", {}, warning)),
    h("div.columns", { "data-key": "columns" },
      h("main.stack", {}, browsers.length ? browsers.map((browser) => browserView(browser, state)) : empty),
      h("aside.card", {}, h("h2", {}, "Events"), h("ul.events", { tabindex: 0 }, events.length ? events : h("li.soft", {}, "None yet.")))),
  ];
}
