// What one client does, or fails to do, costs no other anything.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

async function setUp(t, config) {
  const box = sandbox(t, config);
  const site = await Site.start(box);
  const raw = async (who, ...flags) => Cdp.connect(box, (await box.up(who, ...flags)).cdp_ws);
  const playwright = async (who, ...flags) => {
    const browser = await chromium.connectOverCDP((await box.up(who, ...flags)).cdp_ws);
    box.defer(() => browser.close());
    const [page] = browser.contexts()[0].pages();
    await page.goto(site.url("page", who));
    return page;
  };
  return { box, site, raw, playwright };
}

test("files of one name in one jar go each to its own client, with only its own events", async (t) => {
  const { box, site, raw, playwright } = await setUp(t);
  const pages = { a: await playwright("a"), b: await playwright("b") };
  const [framed, denying, silent] = [await raw("framed"), await raw("denying"), await raw("silent")];
  await framed.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: box.folder("framed"), eventsEnabled: true });
  await denying.send("Browser.setDownloadBehavior", { behavior: "deny", eventsEnabled: true });
  await framed.open(site.url("nested", "framed"));
  const frame = await framed.attach((await framed.targets("iframe"))[0].targetId);

  await Promise.all([
    ...Object.entries(pages).map(async ([who, page]) => {
      const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
      await download.saveAs(path.join(box.dir, who));
      assert.equal(fs.readFileSync(path.join(box.dir, who), "utf8"), `report of ${who}`);
    }),
    framed.evaluate(frame, "frames[0].download.click()"),
    ...Object.entries({ denying, silent }).map(async ([who, cdp]) => cdp.click((await cdp.open(site.url("page", who))).session, "#download")),
  ]);
  const { filePath } = await framed.event("Browser.downloadProgress", ({ state }) => state === "completed");
  assert.deepEqual([filePath, fs.readFileSync(filePath, "utf8")], [path.join(box.dir, "framed/report.txt"), "report of framed"]);
  await denying.event("Browser.downloadProgress", ({ state }) => state === "canceled");
  for (const cdp of [framed, denying]) assert.equal(new Set(cdp.heard.flatMap(({ params }) => params?.guid ?? [])).size, 1);

  const usual = path.join(box.env.HOME, "Downloads");
  await until("a file that no client placed is in Downloads", () => fs.existsSync(usual) && fs.readdirSync(usual).length);
  assert.deepEqual(fs.readdirSync(usual).map((name) => fs.readFileSync(path.join(usual, name), "utf8")), ["report of silent"]);
});

test("dialogs, file pickers, offline mode, routes and sizes reach only the tab's owner", async (t) => {
  const { box, site, playwright } = await setUp(t);
  const [a, b] = [await playwright("a"), await playwright("b")];
  const overheard = [];
  b.on("filechooser", () => overheard.push("picker")).context().on("dialog", () => overheard.push("dialog"));
  const width = await b.evaluate("innerWidth");

  const [dialog, answer] = [a.waitForEvent("dialog"), a.evaluate("confirm('Sure?')")];
  await dialog;
  assert.equal(await (await playwright("late")).title(), "page late");
  await (await dialog).accept();
  assert.equal(await answer, true);
  await Promise.all([a.waitForEvent("filechooser"), a.click("#file")]);

  const [resized] = await (await puppeteer.connect({ browserWSEndpoint: (await box.up("c")).cdp_ws, defaultViewport: null })).pages();
  await resized.resize({ contentWidth: 600, contentHeight: 400 });
  assert.deepEqual(await resized.evaluate("[innerWidth, innerHeight]"), [600, 400]);
  await a.context().route("**/*", (route) => route.abort());
  await a.context().setOffline(true);
  await b.goto(site.url("page", "again"));
  assert.deepEqual([await b.evaluate("innerWidth"), overheard], [width, []]);
});

test("a client that stops reading is dropped past its backlog, with a reason, and keeps its lease", async (t) => {
  const { box, raw, playwright } = await setUp(t, { max_backlog_mb: 2 });
  const stalled = await raw("stalled");
  await stalled.send("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: true, flatten: true });
  const session = await stalled.attach((await stalled.targets())[0].targetId);
  await stalled.send("Runtime.enable", {}, session);
  await stalled.evaluate(session, `window.noise = setInterval(() => console.log("x".repeat(200_000)), 10)`);
  stalled.socket.pause();

  const page = await playwright("b");
  const [popup] = await Promise.all([page.waitForEvent("popup"), page.click("#popup")]);
  await popup.click("#pressed");
  const dropped = await until("the log says why", async () => (await box.events()).find(({ event }) => event === "disconnect"));
  assert.partialDeepStrictEqual(dropped, { session: "stalled", reason: "its backlog of unread messages passed 2 MB (max_backlog_mb)" });
  const again = await raw("stalled");
  assert.ok(await again.evaluate(await again.attach((await again.targets())[0].targetId), "noise"));
});

test("a client that floods, or whose page hangs, blocks nobody", async (t) => {
  const { raw, playwright } = await setUp(t);
  const [flooding, hung] = [await raw("flooding"), await raw("hung")];
  const stuck = (await hung.open("data:text/html,hung")).session;
  for (let call = 0; call < 500; call++) void hung.attempt("Runtime.evaluate", { expression: "for (;;);" }, stuck);
  const { session } = await flooding.open("data:text/html,flood");
  const call = JSON.stringify({ id: -1, method: "Runtime.evaluate", params: { expression: "1" }, sessionId: session });
  const flood = setInterval(() => {
    while (flooding.socket.bufferedAmount < 1 << 20) flooding.socket.send(call);
  }, 50);
  t.after(() => clearInterval(flood));
  await until("the flood is under way", () => flooding.heard.length > 1000);

  const page = await playwright("b");
  await page.click("#button");
  assert.equal(await page.evaluate("trusted"), true);
  assert.ok(flooding.socket.bufferedAmount > 0 && flooding.heard.every(({ error }) => !error), "the flood is slowed, not refused");
});

test("a tab sleeps when its agent is quiet, unless it is being filmed, and wakes for the next click", async (t) => {
  const { site, raw } = await setUp(t);
  const cdp = await raw("a");
  const sessions = {};
  for (const who of ["filmed", "quiet"]) {
    sessions[who] = (await cdp.open(site.url("page", who))).session;
    if (who === "filmed") await cdp.send("Page.startScreencast", {}, sessions[who]);
    await cdp.evaluate(sessions[who], `document.onvisibilitychange = () => fetch("/note?who=${who}&asleep=" + document.hidden)`);
  }
  await until("the tab sleeps", () => site.seen.quiet.asleep === "true");
  await cdp.click(sessions.quiet, "#button");
  assert.equal(await cdp.evaluate(sessions.quiet, "trusted"), true);
  await until("the tab is awake", () => site.seen.quiet.asleep === "false");
  assert.equal(site.seen.filmed.asleep, undefined);
});

test("clearing a jar is refused while another lease shares it", async (t) => {
  const { box, site, raw, playwright } = await setUp(t);
  const [page, a, apart] = [await playwright("b"), await raw("a"), await raw("apart", "--private")];
  await page.evaluate(`document.cookie = "login=b"; localStorage.login = "b"`);
  const { session } = await a.open(site.url("page", "a"));
  const calls = [
    ["Storage.clearCookies", {}],
    ["Network.clearBrowserCookies", {}],
    ["Storage.clearDataForOrigin", { origin: "*", storageTypes: "all" }],
    ["Storage.clearDataForOrigin", { origin: site.origin, storageTypes: "all" }],
  ];
  const own = (await apart.open(site.url("page", "apart"))).session;
  for (const [method, params] of calls) {
    await assert.rejects(a.send(method, params, session), /--private/);
    await apart.send(method, params, own);
  }
  await assert.rejects(page.context().clearCookies(), /--private/);
  assert.deepEqual(await page.evaluate("[document.cookie, localStorage.login]"), ["login=b", "b"]);

  await box.ok("down", "a");
  await page.context().clearCookies();
  assert.equal(await page.evaluate("document.cookie"), "");
});

for (const jar of ["--shared", "--private"]) {
  test(`interception on a browser session sees all of the caller's requests and no others (${jar})`, async (t) => {
    const { site, raw, playwright } = await setUp(t);
    const [a, other] = [await raw("a", jar), await playwright("b", jar)];
    const paused = (part) => a.event("Fetch.requestPaused", ({ request }) => request.url.includes(part));
    const pass = async (part) => a.send("Fetch.continueRequest", { requestId: (await paused(part)).requestId });
    await a.send("Fetch.enable", { patterns: [{ urlPattern: "*who=*" }, { urlPattern: "*/late.js", requestStage: "Response" }] });

    const { targetId } = await a.send("Target.createTarget", { url: site.url("nested", "a") });
    await other.goto(site.url("nested", "b"));
    const { requestId } = await paused("/nested");
    await assert.rejects((await raw("b", jar)).send("Fetch.failRequest", { requestId, errorReason: "Failed" }), /Invalid InterceptionId/);
    for (const part of ["/nested?", "/nest?", "/page?"]) await pass(part);

    const session = await a.attach(targetId);
    await a.evaluate(session, `void open("/popup?who=a")`);
    await a.send("Fetch.fulfillRequest", { requestId: (await paused("/popup")).requestId, responseCode: 200, body: btoa("<title>made up</title>") });
    await until("the popup shows the reply", async () => (await a.targets()).some(({ title }) => title === "made up"));
    await a.evaluate(session, `void new Worker(URL.createObjectURL(new Blob(["fetch('${site.origin}/late.js')"])))`);
    const { stream } = await a.send("Fetch.takeResponseBodyAsStream", { requestId: (await paused("/late.js")).requestId });
    assert.equal((await a.send("IO.read", { handle: stream })).data, "self.ready = true");

    const held = a.evaluate(session, `fetch("/note?who=a&held").then((response) => response.status)`);
    await paused("held");
    await a.send("Fetch.disable");
    assert.equal(await held, 200);
    assert.doesNotMatch(JSON.stringify(a.heard), /who=b/);
  });
}

test("a trace of the whole browser is served while it can expose no other lease, and otherwise says why not", async (t) => {
  const { box, playwright } = await setUp(t);
  const refused = (await playwright("a")).context().browser();
  const browser = (await playwright("b")).context().browser();
  await assert.rejects(refused.startTracing(), /would expose tabs that are not this lease's.*--own/);
  await box.ok("down", "a");

  await browser.startTracing();
  assert.ok(JSON.parse(await browser.stopTracing()).traceEvents.length);
  await browser.startTracing();
  await playwright("c");
  await box.ok("down", "c");
  await assert.rejects(browser.stopTracing(), /discarded/);
});

test("a spare is seen by nobody, and carries nothing of an earlier lease", async (t) => {
  const { box, site, raw } = await setUp(t);
  const watcher = await raw("watcher", "--private");
  await watcher.send("Target.setDiscoverTargets", { discover: true, filter: [{ type: "page" }] });
  const used = new Set();
  for (const jar of ["--private", "--shared", "--private", "--shared"]) {
    const cdp = await raw("a", jar);
    const [{ targetId, browserContextId }, ...others] = await cdp.targets();
    const session = await cdp.attach(targetId);
    assert.deepEqual([others, await cdp.evaluate(session, "[location.href, history.length, name]")], [[], ["about:blank", 1, ""]]);
    await cdp.load(targetId, site.url("page", "a"));
    if (jar === "--private") assert.deepEqual(await cdp.evaluate(session, "[document.cookie, localStorage.length]"), ["", 0]);
    await cdp.evaluate(session, `document.cookie = localStorage.left = name = "a=1"`);
    for (const id of jar === "--private" ? [targetId, browserContextId] : [targetId]) assert.ok(!used.has(id) && used.add(id));
    await box.ok("down", "a");
  }
  assert.equal(watcher.heard.filter(({ method }) => method === "Target.targetCreated").length, 1);
});

test("a private jar's only tab has frames, and keeps them when a popup covers it", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const cdp = await Cdp.connect(box, (await box.up("a", "--private")).cdp_ws);
  const [first] = await cdp.targets();
  const { session } = await cdp.load(first.targetId, site.url("page", "a"));
  const tenFrames = `(async () => { for (let i = 0; i < 10; i++) await new Promise(requestAnimationFrame); return document.visibilityState })()`;
  assert.equal(await cdp.evaluate(session, tenFrames), "visible");

  await cdp.click(session, "#popup");
  await until("the popup has loaded", async () => (await cdp.targets()).some(({ title }) => title === "popup a"));
  await cdp.send("Page.navigate", { url: site.otherOrigin + "/page" }, session);
  assert.equal(await cdp.evaluate(session, tenFrames), "visible");
  await cdp.click(session, "#button");
  assert.equal(await cdp.evaluate(session, "window.trusted"), true);
  assert.ok((await cdp.send("Page.captureScreenshot", {}, session)).data);
});
