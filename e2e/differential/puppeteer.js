// Scenarios for Puppeteer and for bare CDP, which leave more to Chrome than Playwright does.

import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/sandbox.js";

/**
 * @typedef {import("./compare.js").Tools & { browser: import("puppeteer-core").Browser, page: import("puppeteer-core").Page,
 *   context: import("puppeteer-core").BrowserContext, isLaunched: boolean }} Stage
 * @typedef {(stage: Stage) => Promise<unknown>} Scenario
 */

const LOOK = "[document.visibilityState, document.hasFocus()]";

/** @type {Record<string, Scenario>} */
export const SCENARIOS = {
  async "which tab is visible and focused"({ context, page, web, note, isLaunched }) {
    // A lease of `up` has every tab awake that it works in.
    if (!isLaunched) return "differs";
    await page.goto(web.at("/visible/one"));
    const second = await context.newPage();
    await second.goto(web.at("/visible/two"));
    await until("the second tab has the focus", () => second.evaluate("document.hasFocus()"));
    await sleep(200);
    note("second in front", await page.evaluate(LOOK), await second.evaluate(LOOK));
    await page.bringToFront();
    await sleep(200);
    note("first in front", await page.evaluate(LOOK), await second.evaluate(LOOK));
    return undefined;
  },

  async "a window's bounds"({ page, web, note, isLaunched }) {
    if (!isLaunched) return "differs";
    await page.setViewport(null);
    await page.goto(web.at("/bounds"));
    const session = await page.createCDPSession();
    const { windowId } = await session.send("Browser.getWindowForTarget");
    await session.send("Browser.setWindowBounds", { windowId, bounds: { left: 30, top: 40, width: 700, height: 500 } });
    await page.waitForFunction("outerWidth === 700 && innerWidth === 700");
    note("bounds", (await session.send("Browser.getWindowBounds", { windowId })).bounds, await page.evaluate("[innerWidth, innerHeight, outerHeight]"));
    return undefined;
  },

  async "the events of a popup's target"({ context, page, web, note }) {
    await page.goto(web.at("/targets/top", `<a target=_blank href="${web.at("/targets/popup", "<title>popup</title>")}">a</a>`));
    for (const event of /** @type {const} */ (["targetcreated", "targetdestroyed"])) {
      context.on(event, (target) => note("events", event, target.type(), target.url()));
    }
    const [target] = await Promise.all([context.waitForTarget((other) => other.url().endsWith("/popup")), page.click("a")]);
    const popup = await target.page();
    await popup?.waitForFunction("document.title");
    note("popup", await popup?.title(), target.opener() === page.target());
    const destroyed = new Promise((done) => context.once("targetdestroyed", done));
    await popup?.evaluate("setTimeout(close)");
    await destroyed;
  },

  async "interception on a browser session, for every kind of target"({ browser, page, web, note, hasNeighbour, isInSharedJar }) {
    // The workers of the shared jar make requests for any lease.
    if (isInSharedJar && hasNeighbour) return "differs";
    const session = await browser.target().createCDPSession();
    session.on("Fetch.requestPaused", ({ requestId }) => session.send("Fetch.fulfillRequest", { requestId, responseCode: 200, body: btoa("caught") }));
    await session.send("Fetch.enable", { patterns: [{ urlPattern: "*/caught/data" }] });
    const get = `fetch("${web.at("/caught/data", "real")}").then((reply) => reply.text())`;
    web.at("/caught/dedicated.js", `${get}.then(postMessage)`);
    web.at("/caught/shared.js", `onconnect = ({ ports }) => ${get}.then((data) => ports[0].postMessage(data))`);
    web.at("/caught/service.js", `onmessage = ({ source }) => ${get}.then((data) => source.postMessage(data))`);
    const far = web.elsewhere("/caught/far");
    await page.goto(web.at("/caught/page", `<iframe src=${far}></iframe>`));
    note("page", await page.evaluate(get));
    note("frame", await page.frames()[1].evaluate(`fetch("data").then((reply) => reply.text())`));
    note("dedicated", await page.evaluate(`new Promise((done) => (new Worker("dedicated.js").onmessage = ({ data }) => done(data)))`));
    note("shared", await page.evaluate(`new Promise((done) => (new SharedWorker("shared.js").port.onmessage = ({ data }) => done(data)))`));
    note("service", await page.evaluate(`navigator.serviceWorker.register("service.js");
      navigator.serviceWorker.ready.then((ready) => new Promise((done) => {
        navigator.serviceWorker.onmessage = ({ data }) => ready.unregister().then(() => done(data));
        ready.active.postMessage(1);
      }))`));
    await session.detach();
    note("afterwards", await page.evaluate(get));
    return undefined;
  },

  async "certificate errors that a browser session ignores"({ browser, context, secure, note }) {
    const session = await browser.target().createCDPSession();
    await session.send("Security.setIgnoreCertificateErrors", { ignore: true });
    const get = `fetch("${secure.at("/trusting/data", "data", { headers: { "access-control-allow-origin": "*", connection: "close" } })}").then((reply) => reply.text(), String)`;
    secure.at("/trusting/dedicated.js", `${get}.then(postMessage)`);
    secure.at("/trusting/shared.js", `onconnect = ({ ports }) => ${get}.then((data) => ports[0].postMessage(data))`);
    const popup = secure.elsewhere("/trusting/popup", "<title>popup</title>");
    const page = await context.newPage();
    await page.goto(secure.at("/trusting/page", `<a target=_blank href=${popup}>a</a> <iframe src=${popup}></iframe>`));
    note("frame", await page.frames()[1].title());
    const answerOf = (/** @type {string} */ worker) => `new Promise((done) => { const worker = ${worker}; worker.onerror = () => done("failed"); (worker.port ?? worker).onmessage = ({ data }) => done(data) })`;
    note("dedicated", await page.evaluate(answerOf(`new Worker("dedicated.js")`)));
    note("shared", await page.evaluate(answerOf(`new SharedWorker("shared.js")`)));
    const [target] = await Promise.all([context.waitForTarget((other) => other.url() === popup), page.click("a")]);
    const opened = await target.page();
    await opened?.waitForFunction("document.title");
    note("popup", await opened?.title());
    await session.detach();
  },

  async "certificate errors in a service worker"({ browser, page, secure, note, hasNeighbour }) {
    // Only the whole browser can ignore these.
    if (hasNeighbour) return "differs";
    const session = await browser.target().createCDPSession();
    await session.send("Security.setIgnoreCertificateErrors", { ignore: true });
    secure.at("/serving/service.js");
    await page.goto(secure.at("/serving/page"));
    note("registered", await page.evaluate(`navigator.serviceWorker.register("service.js").then((registration) => registration.unregister())`));
    await session.detach();
    return undefined;
  },

  // Chromium itself crashes if a browser session intercepts after this.
  async "workers as targets"({ context, page, web, note }) {
    web.at("/as-targets/shared.js", `self.kind = "shared"; onconnect = ({ ports }) => ports[0].postMessage(1)`);
    web.at("/as-targets/service.js", `self.kind = "service"`);
    await page.goto(web.at("/as-targets/page"));
    await page.evaluate(`new Promise((done) => ((window.kept = new SharedWorker("shared.js")).port.onmessage = () => done()))`);
    await page.evaluate(`navigator.serviceWorker.register("service.js").then(() => navigator.serviceWorker.ready).then(() => 1)`);
    for (const kind of ["shared", "service"]) {
      const target = await context.waitForTarget((other) => other.url().endsWith(`/as-targets/${kind}.js`));
      const session = await target.createCDPSession();
      note("workers", target.type(), (await session.send("Runtime.evaluate", { expression: "self.kind" })).result.value);
      await session.detach();
    }
    await page.evaluate("navigator.serviceWorker.ready.then((ready) => ready.unregister())");
  },

  async "a page comes back from the back/forward cache"({ page, web, note, isLaunched }) {
    // tabmux's own browsers have that cache off, as Playwright needs.
    if (!isLaunched) return "differs";
    await page.goto(web.at("/cached/one", "<script>onpageshow = ({ persisted }) => (window.wasCached = persisted)</script>"));
    await page.goto(web.elsewhere("/cached/two"));
    await page.goBack();
    note("cached", await page.evaluate("wasCached"));
    return undefined;
  },

  async "a prerendered page"({ page, web, note, isInSharedJar }) {
    // Chrome prerenders only for the tab in front, and there a lease's tabs are behind.
    if (isInSharedJar) return "differs";
    const next = web.at("/prerendered/next", `<script>window.wasEarly = document.prerendering; fetch("/prerendered/ran")</script><title>next</title>`);
    web.requests.delete("/prerendered/ran");
    const rules = JSON.stringify({ prerender: [{ urls: [next] }] });
    await page.goto(web.at("/prerendered/first", `<script type=speculationrules>${rules}</script><a href=${next}>a</a>`));
    note("ran early", await until("it runs", () => web.requests.has("/prerendered/ran"), 15_000).catch(() => false));
    await Promise.all([page.waitForNavigation(), page.click("a")]);
    note("shown", await page.title(), await page.evaluate("[wasEarly, document.visibilityState]"));
    return undefined;
  },

  async "a trace of the page"({ page, web, note }) {
    await page.tracing.start({ screenshots: true });
    await page.goto(web.at("/traced", `<h1>a</h1><script>performance.mark("my-mark")</script>`));
    await page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done, 100)))");
    const { traceEvents, metadata } = JSON.parse(Buffer.from((await page.tracing.stop()) ?? []).toString());
    const names = new Set(traceEvents.map((/** @type {{ name: string }} */ event) => event.name));
    note("has", typeof metadata, ["TracingStartedInBrowser", "navigationStart", "my-mark", "Screenshot", "thread_name"].map((name) => names.has(name)));
  },

  async "addresses that are not the web's"({ page, web, attempt, note }) {
    await page.goto(web.at("/odd", "<title>odd</title>"));
    const session = await page.createCDPSession();
    await attempt("javascript", async () => (await session.send("Page.navigate", { url: "javascript:void (document.title = 'changed')" })).errorText);
    for (const url of ["data:text/html,<title>data", "about:blank#part", "nonsense"]) {
      await attempt("goto", async () => void (await page.goto(url)));
      note("goto", page.url());
    }
  },
};
