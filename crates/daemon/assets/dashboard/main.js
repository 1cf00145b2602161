// Keeps the page in step with the daemon.
import { Refusal, call, followEvents, isHelper, signIn } from "./api.js";
import { byId, h, show } from "./dom.js";
import { isLive, openLive, updateLive } from "./live.js";
import { create, overview } from "./overview.js";
import { refreshTabs } from "./tabs.js";

/** @type {import("./overview.js").State} */
const state = { browsers: [], named: [], events: [], health: {}, logs: new Map(), refresh };
/** @type {"connecting" | "live" | "disconnected" | "signed out"} */
let status = "connecting";
let problem = "";

/**
 * @param {string} title
 * @param {import("./dom.js").Child[]} parts
 */
const message = (title, ...parts) => h("main.card.empty", {}, h("h2", {}, title), parts);

function body() {
  if (isHelper() && byId("live").returnValue) return [message("Thank you", h("p.soft", {}, "The agent has your answer. You can close this tab."))];
  if (isHelper() && status === "signed out") return [message("This link has expired", h("p.soft", {}, "The request was answered or withdrawn, or its time ran out."))];
  if (status === "signed out") return [message("Sign in from a terminal", h("p.soft", {}, problem || "This command opens the dashboard with a link that works once."), h("code", {}, "tabmux dashboard"))];
  if (status === "disconnected") {
    const text = "The daemon does not answer. This page keeps trying.";
    return [h("p.notice", { role: "alert" }, text), h("div.stale.stack", { inert: true }, isHelper() ? [] : overview(state))];
  }
  return status === "live" && !isHelper() ? overview(state) : [];
}

function draw() {
  const asks = state.browsers.flatMap((browser) => browser.leases).filter((lease) => lease.ask).length;
  document.title = asks && status === "live" ? `(${asks}) tabmux needs you` : "tabmux";
  const header = h("header.row", {},
    h("img", { src: "dashboard/icon.svg", alt: "" }),
    h("h1", {}, "tabmux"),
    h(status === "live" ? "span.pill.on" : "span.pill", {}, status),
    h("span.grow"),
    status === "live" && !isHelper() && h("button.primary", { onclick: create }, "New browser"));
  show(byId("app"), [header, ...body()]);
}

async function refresh() {
  try {
    const [{ browsers }, named] = await Promise.all([call("GET", "v1/browsers"), call("GET", "sessions")]);
    Object.assign(state, { browsers, named });
    for (const name of state.logs.keys()) {
      const { entries } = await call("GET", `v1/browsers/${name}/log`).catch(() => ({ entries: [] }));
      if (state.logs.has(name)) state.logs.set(name, entries);
    }
    status = "live";
    const leases = state.browsers.flatMap((browser) => browser.leases);
    if (isHelper() && leases[0]?.ask && !isLive() && !byId("live").returnValue) openLive(leases[0]);
    updateLive(leases);
  } catch (error) {
    status = error instanceof Refusal && error.status === 401 ? "signed out" : "disconnected";
    if (status === "signed out") byId("live").close();
  }
  draw();
}

/**
 * @param {number} pause in milliseconds
 * @param {() => Promise<unknown>} work is left out while the page is hidden or signed out
 */
async function repeat(pause, work) {
  for (;;) {
    if (!document.hidden && status !== "signed out") await work().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

async function enter() {
  await signIn().catch((error) => (problem = error.message));
  await refresh();
}

await enter();
addEventListener("hashchange", enter);
byId("live").addEventListener("close", refresh);
void repeat(2000, refresh);
if (!isHelper()) {
  let soon = 0;
  void repeat(2500, () => refreshTabs(() => !document.hidden && !isLive(), draw));
  void repeat(5000, async () => (state.health = await call("GET", "health")) && draw());
  void repeat(1000, () => {
    let kept = /** @type {typeof state.events} */ ([]);
    return followEvents((rows) => {
      state.events = kept = [...kept, ...rows].slice(-60);
      soon ||= window.setTimeout(() => refresh().finally(() => (soon = 0)), 100);
    });
  });
}
