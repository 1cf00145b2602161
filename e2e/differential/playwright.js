// Scenarios for Playwright. Each notes what it sees. Notes under one key keep their order, which is compared too.

import { createHash } from "node:crypto";
import { text } from "node:stream/consumers";
import { CLOSED_PORT } from "./web.js";

/**
 * @typedef {import("playwright-core").BrowserContext} Context
 * @typedef {import("playwright-core").Page} Page
 * @typedef {import("./compare.js").Tools & { context: Context, page: Page, isLaunched: boolean,
 *   newContext: (options: import("playwright-core").BrowserContextOptions) => Promise<Context> }} Stage
 * @typedef {(stage: Stage) => Promise<unknown>} Scenario
 */

/** @param {string} url */
const pathOf = (url) => URL.parse(url)?.pathname ?? url;

/**
 * Notes each request's events under its path, and each page's under "page".
 * @param {Stage} stage
 */
function follow({ context, page, note }) {
  /** @type {(what: string, request: import("playwright-core").Request) => void} */
  const ofRequest = (what, request) => {
    if (pathOf(request.url()) !== "/favicon.ico") note(`request ${pathOf(request.url())}`, what);
  };
  context.on("request", (request) => ofRequest(`${request.method()} ${request.resourceType()}`, request));
  context.on("response", (response) => ofRequest(String(response.status()), response.request()));
  context.on("requestfinished", (request) => ofRequest("finished", request));
  context.on("requestfailed", (request) => ofRequest(String(request.failure()?.errorText), request));
  page.on("framenavigated", (frame) => note(frame.parentFrame() ? `frame ${frame.name()}` : "page", pathOf(frame.url())));
  page.on("domcontentloaded", () => note("page", "domcontentloaded"));
  page.on("load", () => note("page", "load"));
}

/** @type {Record<string, Scenario>} */
export const SCENARIOS = {
  async "a page's size, user agent and pixels"({ page, web, note, isLaunched }) {
    await page.setViewportSize({ width: 640, height: 400 });
    await page.goto(web.at("/look", `<h1>Héllo</h1><input type=checkbox checked><select><option>a</select><p style="height:900px;background:linear-gradient(red,blue)">`));
    note("seen", await page.evaluate("[navigator.userAgent, navigator.languages, innerWidth, innerHeight, devicePixelRatio, document.hasFocus(), document.visibilityState]"));
    if (isLaunched) note("window", await page.evaluate("[outerWidth, outerHeight, screen.width, navigator.webdriver, navigator.plugins.length]"));
    for (const fullPage of [false, true]) {
      note("pixels", createHash("sha1").update(await page.screenshot({ fullPage })).digest("hex"));
    }
  },

  async "a random walk through history"(stage) {
    const { page, web, note, attempt, pick } = stage;
    const links = `<a id=near href=/walk/near>near</a> <a id=far href="${web.elsewhere("/walk/far")}">far</a> <a id=hash href=#end>hash</a>`;
    const places = [web.at("/walk/near", links), web.elsewhere("/walk/far", links), web.at("/walk/moved", "", { status: 302, headers: { location: "/walk/near" } })];
    await page.goto(places[0]);
    const steps = {
      goto: () => page.goto(pick(places)),
      back: () => page.goBack(),
      forward: () => page.goForward(),
      reload: () => page.reload(),
      push: () => page.evaluate(`history.pushState(1, "", "?pushed")`),
    };
    follow(stage);
    for (let count = 0; count < 8; count++) {
      const [name, step] = pick(Object.entries(steps));
      await attempt("steps", async () => void (await step()));
      await page.waitForLoadState("load");
      note("steps", name, page.url());
    }
    await page.goto(places[0]);
    await page.click("#far");
    await page.waitForURL(places[1]);
    await page.goBack();
    note("steps", page.url());
  },

  async "frames of this site, of another, and sandboxed"(stage) {
    const { page, web, note } = stage;
    const inner = web.at("/frames/inner", `<button onclick="this.textContent = event.isTrusted">b</button>`);
    const far = web.elsewhere("/frames/far", `<button onclick="this.textContent = event.isTrusted">b</button><iframe name=back src="${inner}"></iframe>`);
    follow(stage);
    await page.goto(web.at("/frames/top", `<iframe name=far src="${far}"></iframe><iframe name=doc srcdoc="<p>doc"></iframe><iframe name=box sandbox=allow-scripts src=/frames/box></iframe>`));
    note("names", page.frames().map((frame) => frame.name()).toSorted());
    note("text", await page.frame("back")?.textContent("button"), await page.frame("far")?.evaluate("[document.referrer, top === self]"));
    await Promise.all([page.waitForEvent("framedetached"), page.evaluate(`document.querySelector("iframe").remove()`)]);
    note("left", await page.evaluate("frames.length"));
  },

  async "popups, their first requests and what they inherit"(stage) {
    const { context, page, web, note } = stage;
    await context.setExtraHTTPHeaders({ "x-inherited": "yes" });
    await context.addInitScript("window.early = true");
    const body = "<script>window.sawEarly = window.early</script>";
    const ways = {
      blank: `<a id=blank target=_blank href="${web.at("/popups/blank", body)}">a</a>`,
      opener: `<a id=opener target=_blank rel=opener href="${web.at("/popups/opener", body)}">a</a>`,
      far: `<a id=far target=_blank href="${web.elsewhere("/popups/far", body)}">a</a>`,
      script: `<button id=script onclick="window.open('${web.at("/popups/script", body)}', '', 'width=400,height=300')">a</button>`,
      form: `<form target=_blank method=post action="${web.at("/popups/form", body)}"><button id=form>a</button></form>`,
    };
    await page.goto(web.at("/popups/top", Object.values(ways).join(" ")));
    await page.evaluate(`sessionStorage.kept = "kept"`);
    follow(stage);
    for (const way of Object.keys(ways)) {
      const isFirst = (/** @type {{ url(): string }} */ request) => request.url().endsWith(way);
      const [request, popup] = await Promise.all([context.waitForEvent("request", isFirst), context.waitForEvent("page"), page.click(`#${way}`)]);
      await (await request.response())?.finished();
      await popup.waitForLoadState();
      note(way, await popup.evaluate("[location.pathname, !!opener, window.sawEarly, sessionStorage.kept, document.referrer, history.length]"));
      note(way, web.requests.get(`/popups/${way}`)?.["x-inherited"], (await popup.opener()) === page);
      await popup.close();
    }
  },

  async "a popup's first request is routed"({ context, page, web, note }) {
    await context.route("**/routed/*", (route) => route.fulfill({ contentType: "text/html", body: `<title>made up</title>` }));
    await page.goto(web.at("/routes", `<a id=blank target=_blank href=/routed/a>a</a> <button id=script onclick="window.open('/routed/b')">b</button>`));
    for (const selector of ["#blank", "#script"]) {
      const [popup] = await Promise.all([context.waitForEvent("page"), page.click(selector)]);
      await popup.waitForURL("**/routed/*");
      note("titles", selector, await popup.title());
      await popup.close();
    }
  },

  async "a ctrl-click"({ context, page, web, note }) {
    const url = web.at("/ctrl/tab", "<title>opened</title>", { delay: 100 });
    await page.goto(web.at("/ctrl/page", `<a href=${url}>a</a>`));
    const [tab] = await Promise.all([context.waitForEvent("page"), page.click("a", { modifiers: ["ControlOrMeta"] })]);
    await tab.waitForURL(url);
    note("tab", await tab.title(), await tab.opener());
  },

  async "dedicated, nested, shared and service workers, and a worklet"({ context, page, web, note }) {
    web.at("/workers/data", "data");
    web.at("/workers/inner.js", `postMessage("inner")`);
    web.at("/workers/outer.js", `new Worker("inner.js").onmessage = async ({ data }) => postMessage(data + await (await fetch("data")).text())`);
    web.at("/workers/shared.js", `let count = 0; onconnect = ({ ports }) => ports[0].postMessage(++count)`);
    web.at("/workers/paint.js", `registerPaint("nothing", class { paint() {} })`);
    web.at("/workers/service.js", `onactivate = (event) => event.waitUntil(clients.claim());
      onfetch = (event) => event.request.url.endsWith("made") && event.respondWith(new Response("by the worker"))`);
    await page.goto(web.at("/workers/page"));
    const [worker, answer] = await Promise.all([page.waitForEvent("worker"), page.evaluate(`new Promise((done) => (new Worker("outer.js").onmessage = ({ data }) => done(data)))`)]);
    note("dedicated", pathOf(worker.url()), answer, await worker.evaluate("typeof document"));
    const connect = `new Promise((done) => ((window.kept ??= []).push(new SharedWorker("shared.js")), kept.at(-1).port.onmessage = ({ data }) => done(data)))`;
    note("shared", await page.evaluate(connect), await page.evaluate(connect));
    note("worklet", await page.evaluate(`CSS.paintWorklet.addModule("paint.js").then(() => "added")`));
    const register = `navigator.serviceWorker.register("service.js"); new Promise((done) => (navigator.serviceWorker.oncontrollerchange = () => done()))`;
    const [service] = await Promise.all([context.waitForEvent("serviceworker"), page.evaluate(register)]);
    note("service", pathOf(service.url()), await service.evaluate("registration.scope"), await page.evaluate(`fetch("made").then((reply) => reply.text())`));
    note("service", await page.evaluate("navigator.serviceWorker.ready.then((ready) => ready.unregister())"));
  },

  async "requests that are changed, made up, stopped and redirected"(stage) {
    const { page, web, attempt, pick } = stage;
    await page.goto(web.at("/routing/page"));
    web.at("/routing/real", "real");
    /** @type {Record<string, (route: import("playwright-core").Route) => Promise<void>>} */
    const treatments = {
      fulfil: (route) => route.fulfill({ status: 201, body: "made up" }),
      abort: (route) => route.abort("internetdisconnected"),
      divert: (route) => route.continue({ url: web.at("/routing/real", "real") }),
      pass: (route) => route.continue({ headers: { "x-added": "1" } }),
    };
    follow(stage);
    for (let count = 0; count < 6; count++) {
      const [name, treatment] = pick(Object.entries(treatments));
      const url = web.at(`/routing/${count}`, "", { status: 302, headers: { location: web.at(`/routing/to-${count}`, "moved") } });
      await page.route(url, treatment, { times: 1 });
      const ended = Promise.race([page.waitForEvent("requestfailed"), page.waitForEvent("requestfinished", async (request) => (await request.response())?.status() !== 302)]);
      await attempt(name, () => page.evaluate(`fetch("${url}").then(async (reply) => [reply.status, await reply.text()])`));
      await ended;
    }
  },

  async "network failures"({ page, web, attempt, note }) {
    const failing = [
      `http://127.0.0.1:${CLOSED_PORT}/`,
      `https://localhost:${CLOSED_PORT}/`,
      web.at("/failing/plain").replace("http:", "https:"),
      web.at("/failing/reset", "", { fault: "reset" }),
      web.at("/failing/empty", "", { fault: "empty" }),
      web.at("/failing/loop", "", { status: 302, headers: { location: "/failing/loop" } }),
      "http://127.0.0.1:25/",
    ];
    for (const url of failing) {
      const other = await page.context().newPage();
      await attempt("goto", async () => (await other.goto(url))?.status());
      await other.close();
    }
    const response = await page.goto(web.at("/failing/page"));
    note("address", await response?.serverAddr(), web.requests.get("/failing/page")?.connection);
    await attempt("cut", () => page.evaluate(`fetch("${web.at("/failing/cut", "", { fault: "cut" })}").then((reply) => reply.text())`));
    await attempt("socket", () => page.evaluate(`new Promise((done) => (new WebSocket("ws://127.0.0.1:${CLOSED_PORT}").onclose = ({ code }) => done(code)))`));
  },

  async emulation({ web, note, newContext, pick }) {
    const context = await newContext({
      locale: pick(["de-DE", "ja-JP"]),
      timezoneId: pick(["Asia/Tokyo", "America/Lima"]),
      colorScheme: pick(["dark", "light"]),
      viewport: { width: pick([375, 900]), height: 600 },
      deviceScaleFactor: pick([1, 2]),
      isMobile: pick([true, false]),
      hasTouch: true,
      userAgent: "Other",
      httpCredentials: { username: "a", password: "b" },
    });
    const page = await context.newPage();
    const report = `[navigator.language, navigator.userAgent, new Date(0).getTimezoneOffset(), devicePixelRatio, matchMedia("(prefers-color-scheme: dark)").matches]`;
    web.at("/emulated/worker.js", "postMessage([navigator.userAgent, new Date(0).getTimezoneOffset()])");
    await page.goto(web.at("/emulated/page", `<iframe src="${web.elsewhere("/emulated/far", "far")}"></iframe>`));
    for (const frame of page.frames()) note("frames", await frame.evaluate(report));
    note("size", await page.evaluate("[innerWidth, innerHeight, navigator.maxTouchPoints]"));
    note("worker", await page.evaluate(`new Promise((done) => (new Worker("worker.js").onmessage = ({ data }) => done(data)))`));
    note("credentials", (await page.goto(web.at("/emulated/secret", "in", { status: 401, headers: { "www-authenticate": "Basic" } })))?.status());
    await context.setOffline(true);
    note("offline", await page.evaluate(`fetch("page").then(() => "online", () => navigator.onLine)`));
  },

  async "permissions, a place and the clipboard"({ context, page, web, note, attempt }) {
    await page.goto(web.at("/permissions", "<input id=from value=typed> <input id=to>"));
    const state = () => page.evaluate(`navigator.permissions.query({ name: "geolocation" }).then(({ state }) => state)`);
    note("state", await state());
    await context.grantPermissions(["geolocation", "clipboard-read", "clipboard-write"]);
    await context.setGeolocation({ latitude: 12, longitude: 34 });
    note("state", await state(), await page.evaluate("new Promise((done) => navigator.geolocation.getCurrentPosition(({ coords }) => done(coords.latitude)))"));
    await attempt("clipboard", () => page.evaluate(`navigator.clipboard.writeText("written").then(() => navigator.clipboard.readText())`));
    await page.locator("#from").selectText();
    await page.keyboard.press("ControlOrMeta+c");
    await page.press("#to", "ControlOrMeta+v");
    note("clipboard", await page.inputValue("#to"));
    await context.clearPermissions();
    note("state", await state());
  },

  async "downloads and uploads"({ page, web, note, attempt }) {
    const file = web.at("/files/report", "the report", { headers: { "content-disposition": "attachment; filename=report.txt" } });
    await page.goto(web.at("/files/page", `<a id=file href=${file}>a</a> <a id=made download=made.txt href="data:,made">b</a> <a id=new target=_blank href=${file}>c</a>
      <input type=file> <iframe srcdoc="<a href=${file}>d</a>"></iframe>`));
    for (const link of [page.locator("#file"), page.locator("#made"), page.locator("#new"), page.frameLocator("iframe").locator("a")]) {
      const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
      note("downloads", download.suggestedFilename(), await download.failure(), await text(await download.createReadStream()));
    }
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), page.click("input")]);
    await chooser.setFiles(import.meta.filename);
    note("upload", await page.evaluate(`document.querySelector("input").files[0].name`));
    await attempt("goto", () => page.goto(file));
  },

  async dialogs({ page, web, note, pick }) {
    await page.goto(web.at("/dialogs", "<button>b</button>"));
    note("unheard", await page.evaluate("confirm('nobody listens')"));
    page.on("dialog", (dialog) => {
      note("events", dialog.type(), dialog.message());
      return dialog.type() === "beforeunload" || pick([true, false]) ? dialog.accept("typed") : dialog.dismiss();
    });
    for (const kind of ["alert", "confirm", "prompt"]) note("answers", await page.evaluate(`${kind}("a ${kind}")`));
    await page.evaluate("onbeforeunload = (event) => event.preventDefault(); 1");
    await page.click("button");
    await Promise.all([page.waitForEvent("close"), page.close({ runBeforeUnload: true })]);
  },

  async "a passkey in a second tab"({ context, web, attempt }) {
    const second = await context.newPage();
    await second.goto(web.elsewhere("/passkey"));
    const session = await context.newCDPSession(second);
    await session.send("WebAuthn.enable");
    await session.send("WebAuthn.addVirtualAuthenticator", { options: { protocol: "ctap2", transport: "internal" } });
    const publicKey = `{ rp: { name: "a" }, user: { id: new Uint8Array(1), name: "a", displayName: "a" }, challenge: new Uint8Array(16), pubKeyCredParams: [{ type: "public-key", alg: -7 }] }`;
    await attempt("created", () => second.evaluate(`navigator.credentials.create({ publicKey: ${publicKey} }).then(({ type }) => type)`));
  },

  async "a page that crashes itself"({ context, page, web, note, attempt }) {
    await page.goto(web.at("/crash/bystander", "<title>alive</title>"));
    const doomed = await context.newPage();
    await doomed.goto(web.elsewhere("/crash/doomed"));
    await Promise.all([doomed.waitForEvent("crash"), doomed.goto("chrome://crash").catch(() => {})]);
    await attempt("after", () => doomed.evaluate("1"));
    note("bystander", await page.title());
  },

  async "cookies and storage"({ context, page, web, note }) {
    const url = web.at("/storage", "", { headers: { "set-cookie": "served=1; Path=/storage; HttpOnly" } });
    await context.addCookies([{ name: "added", value: "2", url }]);
    await page.goto(url);
    await page.evaluate(`localStorage.kept = "kept"`);
    note("cookies", (await context.cookies(url)).map(({ name }) => name).toSorted(), await page.evaluate("document.cookie"));
    const second = await context.newPage();
    await second.goto(url);
    note("storage", await second.evaluate("localStorage.kept"));
  },

  async "a prerendered page, a prefetch and a refresh"({ page, web, note }) {
    const next = web.at("/ahead/next", `<script>window.wasEarly = document.prerendering</script><meta http-equiv=refresh content="0;url=/ahead/last">`);
    const last = web.at("/ahead/last", "<title>last</title>");
    const rules = JSON.stringify({ prerender: [{ urls: [next] }] });
    await page.goto(web.at("/ahead/first", `<script type=speculationrules>${rules}</script><link rel=prefetch href=/ahead/file><a href=${next}>a</a>`));
    await page.click("a");
    await page.waitForURL(last);
    note("end", await page.title(), page.context().pages().filter((other) => other.url().includes("/ahead/")).length);
  },
};
