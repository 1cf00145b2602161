// No call reaches another lease, whichever session it is made on.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { Cdp } from "./support/cdp.js";
import { REPO, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const EVERYTHING = { discover: true, filter: [{}] };

async function client(box, session, ...flags) {
  const lease = await box.up(session, ...flags);
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  await cdp.send("Target.setDiscoverTargets", EVERYTHING);
  return Object.assign(cdp, { lease });
}

const created = async (cdp, type, part = "") => {
  const { targetInfo } = await cdp.event("Target.targetCreated", (event) => event.targetInfo.type === type);
  const find = async () => (await cdp.targets(targetInfo.type)).find(({ url }) => url.includes(part));
  return (await until(`a ${type} at ${part} is listed`, find)).targetId;
};

for (const jar of ["shared", "private"]) {
  test(`no session of a lease reaches another's targets, contexts or private cookies (${jar} jar)`, async (t) => {
    const box = sandbox(t);
    const site = await Site.start(box);
    const b = await client(box, "b", `--${jar}`);
    await b.send("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: false, flatten: true });
    const own = await b.open(site.url("job", "b"));
    await b.evaluate(own.session, `window.worker = new Worker("/b.js")`);

    const a = await client(box, "a", `--${jar}`);
    const page = await a.open(site.url("job", "victim"));
    await a.evaluate(page.session, `window.worker = new Worker("/victim.js"); void open("/popup?who=victim")`);
    const { browserContextId } = await a.send("Target.createBrowserContext");
    const inContext = await a.open(site.url("page", "victim"), { browserContextId });
    await a.evaluate(inContext.session, `document.cookie = "context=victim"`);
    if (jar === "private") await a.evaluate(page.session, `document.cookie = "jar=victim"`);
    const { windowId } = await a.send("Browser.getWindowForTarget", { targetId: page.targetId });
    const targets = [page.targetId, inContext.targetId];
    for (const [type, part] of [["page", "/popup"], ["iframe", "/frame"], ["worker", ""], ["tab", "/job"]]) {
      targets.push(await created(a, type, part));
    }
    const contexts = [browserContextId];
    if (jar === "private") contexts.push((await a.send("Target.getBrowserContexts")).defaultBrowserContextId);

    const sessions = {
      root: undefined,
      nested: (await b.send("Target.attachToBrowserTarget")).sessionId,
      tab: await b.attach(await created(b, "tab", "/job")),
      page: own.session,
      frame: await b.attach(await created(b, "iframe")),
      worker: await b.attach(await created(b, "worker")),
    };
    const calls = [
      ...targets.flatMap((targetId) =>
        ["getTargetInfo", "attachToTarget", "activateTarget", "closeTarget", "detachFromTarget", "autoAttachRelated"]
          .concat("exposeDevToolsProtocol", "getDevToolsTarget", "openDevTools", "sendMessageToTarget")
          .map((name) => `Target.${name}`)
          .concat("Browser.getWindowForTarget")
          .map((method) => [method, { targetId, flatten: true, waitForDebuggerOnStart: false, message: "{}" }]),
      ),
      ...contexts.flatMap((id) =>
        ["Target.createTarget", "Target.disposeBrowserContext", "Storage.getCookies", "Storage.setCookies"]
          .concat("Storage.clearCookies", "Browser.grantPermissions", "Browser.resetPermissions", "Browser.setDownloadBehavior")
          .map((method) => [method, { browserContextId: id, url: "", cookies: [], permissions: [], behavior: "deny" }]),
      ),
      ["Target.detachFromTarget", { sessionId: page.session }],
      ["Target.attachToTarget", { targetId: own.targetId }],
      ["Target.createTarget", { url: "chrome://history" }],
      ["Page.navigate", { url: "chrome://inspect" }],
      ["Page.navigate", { url: `${a.lease.cdp_ws.replace("ws", "http").split("/devtools")[0]}/json` }],
      ["Browser.setWindowBounds", { windowId, bounds: { width: 300 } }],
      ["Browser.crash"],
      ["Browser.crashGpuProcess"],
      ["SystemInfo.getProcessInfo"],
      ["Tracing.start"],
    ];
    for (const [name, session] of Object.entries(sessions)) {
      for (const [method, params] of calls) {
        const { error } = await b.attempt(method, params, session);
        assert.match(error?.message ?? "it succeeded", /tabmux|No session|not found/, `${method} on the ${name} session`);
      }
      for (const method of ["Target.getTargets", "Target.getBrowserContexts", "Storage.getCookies"]) {
        await b.send(method, { filter: [{}] }, session);
      }
      await b.send("Target.setDiscoverTargets", EVERYTHING, session);
      await b.attempt("Network.getAllCookies", {}, session);
    }
    assert.equal((await b.attempt("Runtime.evaluate", { expression: "1" }, page.session)).error.code, -32001);
    for (const route of [`json/close/${page.targetId}`, `json/activate/${page.targetId}`]) {
      assert.equal((await fetch(`${b.lease.cdp_http}/${route}`)).status, 404);
    }
    await assert.rejects(Cdp.connect(box, `${b.lease.cdp_http.replace("http", "ws")}/devtools/page/${page.targetId}`), /404/);

    const heard = JSON.stringify(b.heard);
    assert.ok(heard.includes("who=b"));
    for (const secret of [...targets, ...contexts, "victim"]) assert.ok(!heard.includes(secret), `b heard of ${secret}`);
    assert.equal(await a.evaluate(page.session, "document.title"), "job victim");
    assert.equal(await a.evaluate(inContext.session, "document.cookie"), "context=victim");
  });
}

test("a private jar and the shared one do not see each other's cookies, even from a page session", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const all = { one: await client(box, "one"), two: await client(box, "two"), apart: await client(box, "apart", "--private") };
  const pages = {};
  for (const [who, cdp] of Object.entries(all)) {
    pages[who] = (await cdp.open(site.url("page", who))).session;
    await cdp.send("Storage.setCookies", { cookies: [{ name: who, value: "1", url: site.origin }] }, pages[who]);
  }
  for (const [who, expected] of Object.entries({ one: ["one", "two"], two: ["one", "two"], apart: ["apart"] })) {
    for (const session of [undefined, pages[who]]) {
      const { cookies } = await all[who].send("Storage.getCookies", {}, session);
      assert.deepEqual(cookies.map(({ name }) => name).toSorted(), expected);
    }
  }
});

test("Browser.close ends only the caller's connection", async (t) => {
  const box = sandbox(t);
  const [a, sameLease, b] = [await client(box, "a"), await client(box, "a"), await client(box, "b")];
  const [{ pid }] = box.chromes();
  const { targetId, session } = await a.open("data:text/html,<title>kept</title>");

  assert.deepEqual(await a.send("Browser.close", {}, session), {});
  await a.closed;
  await (await puppeteer.connect({ browserWSEndpoint: a.lease.cdp_ws })).close();

  assert.equal(await sameLease.evaluate(await sameLease.attach(targetId), "document.title"), "kept");
  assert.equal(await b.evaluate((await b.open("about:blank")).session, "1 + 1"), 2);
  assert.deepEqual(box.chromes().map((chrome) => chrome.pid), [pid]);
});

for (const jar of ["shared", "private"]) {
  test(`ctrl-click tabs and popups without an opener go to the lease that made them (${jar} jar)`, async (t) => {
    const box = sandbox(t);
    const site = await Site.start(box);
    const names = ["a", "b"];
    const clients = await Promise.all(names.map((who) => client(box, who, `--${jar}`)));
    await Promise.all(
      clients.map(async (cdp, index) => {
        const who = names[index];
        const { session } = await cdp.load((await cdp.targets())[0].targetId, site.url("page", who));
        await cdp.click(session, "#link", 2);
        await cdp.evaluate(session, `open("/page?who=${who}-noopener", "_blank", "noopener")`);
        const framed = await cdp.open(site.url("framed", `${who}-frame`));
        await until("the click in the frame opens a tab", async () => {
          if (site.seen[`${who}-frame-linked`]) return true;
          await cdp.click(framed.session, "iframe", 2);
          return until("", () => site.seen[`${who}-frame-linked`], 3000).catch(() => false);
        });
      }),
    );
    for (const [index, who] of names.entries()) {
      const visitors = async () => new Set((await clients[index].targets()).map(({ url }) => url.split("=")[1]));
      const expected = new Set(["", "-linked", "-noopener", "-frame", "-frame-linked"].map((suffix) => who + suffix));
      await until(`${who} has its five tabs`, async () => (await visitors()).isSupersetOf(expected));
      assert.deepEqual(await visitors(), expected);
    }
  });
}

test("in the shared jar, a service worker is seen by the leases on its origin, and a shared worker by its only user", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const [a, b] = [await client(box, "a"), await client(box, "b")];
  const { session } = await a.open(site.url("page", "a"));
  await a.evaluate(session, `window.worker = new SharedWorker("/shared.js"); navigator.serviceWorker.register("/service.js")`);
  for (const type of ["shared_worker", "service_worker"]) {
    const worker = await a.attach(await created(a, type));
    await until(`the ${type} runs`, () => a.evaluate(worker, "self.ready"));
    assert.deepEqual(await b.targets(type), []);
  }

  await b.open(site.url("page", "b"));
  assert.equal(await created(b, "service_worker"), await created(a, "service_worker"));
  assert.deepEqual(await b.targets("shared_worker"), []);
});

test("every method of Chrome's protocol that takes a target, context or window checks whose it is", async (t) => {
  const box = sandbox(t);
  const [a, b] = [await client(box, "a", "--private"), await client(box, "b")];
  const [{ targetId, browserContextId }] = await a.targets();
  const foreign = { targetId, browserContextId, windowId: 1 };
  const session = await b.attach((await b.targets())[0].targetId);
  const { domains } = JSON.parse(fs.readFileSync(path.join(REPO, "crates/daemon/assets/protocol.json")));
  const methods = domains.flatMap(({ domain, commands }) =>
    commands.filter(({ parameters = [] }) => parameters.some(({ name }) => name in foreign)).map(({ name }) => `${domain}.${name}`),
  );
  assert.ok(methods.length > 20);
  const filler = { flatten: true, url: "", behavior: "deny", guid: "x", bounds: {} };
  for (const method of methods) {
    const { error } = await b.attempt(method, { ...filler, ...foreign }, session);
    assert.match(error?.message ?? "it succeeded", /tabmux|this lease|No session|window not found/, method);
  }
});
