// The TCP side: secrets, Chrome's HTTP routes, page sockets, and what a broken client sends.

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const UPGRADE = { connection: "Upgrade", upgrade: "websocket", "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==" };

const status = (url, headers) =>
  new Promise((resolve, reject) => {
    const answered = (response) => resolve(response.statusCode) ?? response.socket.destroy();
    const options = { headers, agent: false };
    http.get(url.replace("ws:", "http:"), options, answered).on("upgrade", answered).on("error", reject);
  });

test("web pages and requests without a live secret are refused before any upgrade", async (t) => {
  const box = sandbox(t);
  const [lease, ended] = [await box.up("a", "--port"), await box.up("b")];
  await box.ok("down", "b");
  const { url } = await box.json("status");
  const own = `http://127.0.0.1:${lease.port}`;

  for (const [address, headers, expected] of [
    [lease.cdp_ws, UPGRADE, 101],
    [lease.cdp_ws, { ...UPGRADE, origin: "http://example.com" }, 403],
    [lease.cdp_ws, { ...UPGRADE, origin: "null" }, 403],
    [lease.cdp_ws, {}, 400],
    [lease.cdp_ws.slice(0, -1), UPGRADE, 401],
    [ended.cdp_ws, UPGRADE, 401],
    [`${url}/devtools/browser/`, UPGRADE, 401],
    [`${url}/json/version`, {}, 401],
    [`${url}/api/v1/browsers`, {}, 401],
    [`${lease.cdp_http}/json/version`, { "sec-fetch-site": "cross-site" }, 403],
    [`${lease.cdp_http}/json/version`, { host: "host.docker.internal" }, 200],
    [`${own}/json/version`, {}, 200],
    [`${own}/json/version`, { "sec-fetch-site": "none", "sec-fetch-mode": "navigate", "sec-fetch-dest": "document" }, 403],
    [`${own}/json/version`, { host: "rebound.example" }, 403],
    [`${own}/devtools/browser/tabmux`, { ...UPGRADE, origin: own }, 403],
  ]) {
    assert.equal(await status(address, headers), expected, `${address} ${JSON.stringify(headers)}`);
  }
});

test("a secret is shown to its holder alone, the files are private, and Chrome has no debug port", async (t) => {
  const box = sandbox(t);
  const lease = await box.up("a", "--port");
  const secret = lease.cdp_ws.split("/").at(-1);
  const shown = [
    await box.ok("list", "--json"),
    await box.ok("status", "--json"),
    await box.ok("events"),
    await (await fetch(`http://127.0.0.1:${lease.port}/json/version`)).text(),
    fs.readFileSync(path.join(box.home, "daemon.log"), "utf8"),
    ...box.processes().map(({ command }) => command),
  ];
  assert.ok(!shown.join().includes(secret));
  for (const name of ["daemon.sock", "state.db", "state.db-wal", "events.jsonl", "running"]) {
    assert.equal(fs.statSync(path.join(box.home, name)).mode & 0o077, 0, name);
  }
  const [{ command }] = box.chromes();
  assert.match(command, /--remote-debugging-pipe/);
  assert.match(command, /--webrtc-ip-handling-policy=disable_non_proxied_udp/);
  assert.doesNotMatch(command, /--remote-debugging-port/);
});

test("the /json routes and page sockets serve one lease", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const [lease, other] = [await box.up("a"), await box.up("b")];
  const ask = (route, method, of = lease) => fetch(`${of.cdp_http}/json/${route}`, { method });
  const list = async (of) => (await (await ask("list", "GET", of)).json()).map(({ url }) => url);

  const version = await (await ask("version/")).json();
  assert.match(version.Browser, /Chrome\/\d+/);
  assert.equal(version.webSocketDebuggerUrl, lease.cdp_ws);
  assert.ok((await (await ask("protocol")).json()).domains.some(({ domain }) => domain === "Target"));
  assert.deepEqual(await list(), ["about:blank"]);

  const url = site.url("page", "a");
  assert.equal((await ask(`new?${url}`)).status, 400);
  assert.equal((await ask("new?chrome://history", "PUT")).status, 400);
  const made = await (await ask(`new?${encodeURIComponent(url)}`, "PUT")).json();
  const page = await Cdp.connect(box, made.webSocketDebuggerUrl);
  await until("the page loads", async () => (await page.evaluate(undefined, "document.title")) === "page a");
  assert.deepEqual(await list(), [url, "about:blank"]);
  assert.deepEqual(await list(other), ["about:blank"]);
  assert.ok(page.heard.every((message) => !("sessionId" in message)));

  await page.evaluate(undefined, `void (document.title = "odd \\ud800")`);
  await until("the title is listed", async () => (await (await ask("")).json())[0].title.startsWith("odd"));
  assert.equal(await (await ask(`activate/${made.id}`)).text(), "Target activated");
  assert.equal(await (await ask(`close/${made.id}`)).text(), "Target is closing");
  assert.equal((await page.closed).reason, "the page is gone");
  await until("the tab is gone", async () => (await list()).length === 1);
});

test("a bad message gets an error or closes that connection, and nobody else notices", async (t) => {
  const box = sandbox(t);
  const bystander = await Cdp.connect(box, (await box.up("b")).cdp_ws);
  const { session: foreign } = await bystander.open("about:blank");
  const { cdp_ws } = await box.up("a");
  const cdp = await Cdp.connect(box, cdp_ws);
  const { session } = await cdp.open("about:blank");
  const evaluate = (params, on = session) => `{"id":900,"method":"Runtime.evaluate","sessionId":"${on}","params":${params}}`;
  const heardBefore = bystander.heard.length;

  for (const message of [
    "",
    "{not json",
    "[]",
    `{"id":900,"method":"Browser.getVersion"}\0{"id":901,"method":"Browser.close"}`,
    evaluate(`{"expression":"\0{\\"id\\":1,\\"method\\":\\"Browser.close\\"}\0"}`),
    `{"id":900,"method":"Browser.close","sessionId":""}`,
    evaluate(`{"expression":"window.touched = true"}`, foreign),
    `{"id":900,"method":"\\u0042rowser.crash"}`,
    `{"id":900,"method":"Browser.getVersion","method":"Browser.crash"}`,
    `{"id":900,"method":"Runtime.enable","sessionId":"${session}","session\\u0049d":"${foreign}"}`,
    `{"id":900,"method":"Page.navigate","sessionId":"${session}","params":{"url":"about:blank","url":"chrome://history"}}`,
    `{"id":2147483648,"method":"Browser.getVersion"}`,
    evaluate(`{"expression":"1","a":1e999}`),
    evaluate(`{"expression":"1","a":${"[".repeat(400)}${"]".repeat(400)}}`),
    Buffer.from([0x7b, 0xff, 0xfe]),
  ]) {
    const before = cdp.heard.length;
    cdp.socket.send(message);
    const reply = await until(`${message} is answered`, () => cdp.heard[before]);
    assert.ok(reply.error?.message, `${message} got ${JSON.stringify(reply)}`);
  }
  assert.equal(await cdp.evaluate(session, `"\\ud800"`), "\ud800");
  assert.equal(await cdp.evaluate(session, `"${"x".repeat(20 << 20)}".length`), 20 << 20);

  cdp.socket.send(evaluate(`{"expression":"${"x".repeat(101 << 20)}"}`));
  await cdp.closed;
  const dropped = await until("the log says why", async () => (await box.events()).find(({ event }) => event === "disconnect"));
  assert.match(dropped.reason, /100 MiB/);

  assert.equal(bystander.heard.length, heardBefore);
  assert.equal(await bystander.evaluate(foreign, "window.touched ?? 'untouched'"), "untouched");
  assert.equal((await (await Cdp.connect(box, cdp_ws)).targets()).length, 2);
});

test("Playwright's nested sessions, contexts and routes work, and its contexts go when it does", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const { cdp_ws } = await box.up("a");
  const browser = await chromium.connectOverCDP(cdp_ws);
  const context = await browser.newContext();
  await context.route(/popup/, (route) => route.fulfill({ contentType: "text/html", body: "<title>routed</title>" }));
  const page = await context.newPage();
  await page.goto(site.url("page", "a"));
  for (const open of [() => page.click("#popup"), () => page.evaluate(`void open("/popup")`)]) {
    const [popup] = await Promise.all([context.waitForEvent("page"), open()]);
    await popup.waitForLoadState();
    assert.equal(await popup.title(), "routed");
  }
  const session = await context.newCDPSession(page);
  assert.equal((await session.send("Runtime.evaluate", { expression: "document.title" })).result.value, "page a");
  await session.detach();
  assert.equal((await (await browser.newBrowserCDPSession()).send("Target.getTargets")).targetInfos.length, 4);

  await browser.close();
  const cdp = await Cdp.connect(box, cdp_ws);
  await until("only the first tab is left", async () => (await cdp.targets()).length === 1);
  await until("the context is gone", async () => !(await cdp.send("Target.getBrowserContexts")).browserContextIds.length);
});
