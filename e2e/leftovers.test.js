// What a client sets ends with its connection, as in a Chrome of its own, and costs other leases nothing of theirs.
// Needs: openssl

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";
import { certificate } from "./support/web.js";

async function setUp(t) {
  const box = sandbox(t);
  const site = await Site.start(box);
  const connect = async (who, ...flags) => Cdp.connect(box, (await box.up(who, ...flags)).cdp_ws);
  return { box, site, connect };
}

async function listen(box, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  box.defer(() => server.close().closeAllConnections());
  return server.address().port;
}

const STATES = `Promise.all(["geolocation", "camera"].map((name) => navigator.permissions.query({ name })))
  .then((all) => all.map(({ state }) => state).join())`;

/** Waits until the page has these states of geolocation and the camera. */
const hasStates = (cdp, { session }, expected) =>
  until(`the permissions are ${expected}`, async () => (await cdp.evaluate(session, STATES)) === expected, 10_000);

for (const jar of ["--shared", "--private"]) {
  test(`permissions end with the connection that set them, and with its daemon (${jar})`, async (t) => {
    const { box, site, connect } = await setUp(t);
    let watcher = await connect("a", jar);
    const page = await watcher.open(site.url("page", "a"));
    const setter = await connect("a", jar);
    await setter.send("Browser.grantPermissions", { permissions: ["geolocation"] });
    await hasStates(watcher, page, "granted,denied");
    await assert.rejects(setter.send("Browser.grantPermissions", { permissions: ["nonsense"] }), /nonsense/);
    await setter.send("Browser.setPermission", { permission: { name: "camera" }, setting: "granted", origin: site.origin });
    await hasStates(watcher, page, "granted,granted");
    setter.socket.close();
    await hasStates(watcher, page, "prompt,prompt");

    await watcher.send("Browser.grantPermissions", { permissions: ["videoCapture"] });
    await hasStates(watcher, page, "denied,granted");
    process.kill((await box.json("status")).pid, "SIGKILL");
    await watcher.closed;
    watcher = await connect("a", jar);
    await hasStates(watcher, { session: await watcher.attach(page.targetId) }, "prompt,prompt");
  });
}

test("in the shared jar a lease's permissions keep to its origins, and take none from another", async (t) => {
  const { box, site, connect } = await setUp(t);
  const browser = await chromium.connectOverCDP((await box.up("a")).cdp_ws);
  box.defer(() => browser.close());
  const [context] = browser.contexts();
  await context.grantPermissions(["geolocation"]);

  const b = await connect("b");
  const elsewhere = await b.open(`${site.otherOrigin}/page`);
  assert.equal(await b.evaluate(elsewhere.session, STATES), "prompt,prompt");
  const [ofA] = context.pages();
  await ofA.goto(site.url("page", "a"));
  assert.equal(await ofA.evaluate(STATES), "granted,denied");
  const becomes = (expected) => until(`a has ${expected}`, async () => (await ofA.evaluate(STATES)) === expected, 10_000);

  await b.send("Browser.grantPermissions", { permissions: ["videoCapture"], origin: site.origin });
  await becomes("granted,granted");
  await b.send("Browser.resetPermissions");
  await becomes("granted,denied");

  await b.send("Browser.grantPermissions", { permissions: ["videoCapture"] });
  await hasStates(b, elsewhere, "denied,granted");
  assert.equal(await ofA.evaluate(STATES), "granted,denied");
  const c = await connect("c");
  const ofC = await c.open(`${site.otherOrigin}/page`);
  await box.ok("down", "--session", "b");
  await hasStates(c, ofC, "prompt,prompt");
  await becomes("granted,denied");
});

test("certificate errors are ignored for one lease, while the connection that asked lasts", async (t) => {
  const { box, connect } = await setUp(t);
  const { cert, key } = await certificate(box);
  const server = https.createServer({ cert: fs.readFileSync(cert), key: fs.readFileSync(key) }, (_, response) => {
    response.writeHead(200, { connection: "close", "cache-control": "no-store" }).end("secure");
  });
  const url = `https://127.0.0.1:${await listen(box, server)}/`;
  const errorOf = async (cdp) => {
    const session = await cdp.attach((await cdp.targets())[0].targetId);
    return (await cdp.send("Page.navigate", { url }, session)).errorText;
  };
  const setter = await connect("a");
  const sameLease = await connect("a");
  await setter.send("Security.setIgnoreCertificateErrors", { ignore: true });
  assert.equal(await errorOf(sameLease), undefined);
  assert.match(await errorOf(await connect("b")), /ERR_CERT/);
  setter.socket.close();
  await until("the certificate is refused again", async () => (await errorOf(sameLease))?.includes("ERR_CERT"), 10_000);
});

test("a site's stores and quota are safe from other leases, and a quota ends with its session", async (t) => {
  const { site, connect } = await setUp(t);
  const a = await connect("a");
  const b = await connect("b");
  const ofA = await a.open(site.url("page", "a"));
  const ofB = await b.open(`${site.otherOrigin}/page`);
  const storageKey = `${site.origin}/`;
  for (const [method, params] of Object.entries({
    "Storage.overrideQuotaForOrigin": { origin: site.origin, quotaSize: 1 },
    "Storage.deleteStorageBucket": { bucket: { storageKey } },
    "ServiceWorker.unregister": { scopeURL: storageKey },
    "IndexedDB.deleteDatabase": { storageKey, databaseName: "d" },
    "ServiceWorker.setForceUpdateOnPageLoad": { forceUpdateOnPageLoad: true },
    "BackgroundService.setRecording": { shouldRecord: true, service: "backgroundSync" },
  })) {
    await assert.rejects(b.send(method, params, ofB.session), /shared jar.*tabmux up --private/, method);
  }

  const { browserContextId } = await b.send("Target.createBrowserContext");
  const ownJar = await b.open(site.url("page", "b"), { browserContextId });
  await b.send("BackgroundService.setRecording", { shouldRecord: true, service: "backgroundSync" }, ownJar.session);
  await b.send("IndexedDB.deleteDatabase", { storageKey, databaseName: "d" }, ownJar.session);

  const origin = site.otherOrigin;
  const isOverridden = async () => (await a.send("Storage.getUsageAndQuota", { origin }, ofA.session)).overrideActive;
  await b.send("Storage.overrideQuotaForOrigin", { origin, quotaSize: 12_345 }, ofB.session);
  assert.equal(await isOverridden(), true);
  b.socket.close();
  await until("the quota is back", async () => !(await isOverridden()));
});

test("an ending lease's unfinished download is cancelled, and leaves no file", async (t) => {
  const { box, connect } = await setUp(t);
  const server = http.createServer((_, response) => {
    response.writeHead(200, { "content-disposition": "attachment; filename=endless.txt" }).write("x".repeat(10_000));
  });
  const url = `http://127.0.0.1:${await listen(box, server)}/`;
  await connect("stays");
  const cdp = await connect("a");
  await cdp.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: box.folder("files"), eventsEnabled: true });
  await cdp.send("Page.navigate", { url }, await cdp.attach((await cdp.targets())[0].targetId));
  const { guid } = await cdp.event("Browser.downloadWillBegin");
  const isStaged = () => fs.globSync(path.join(box.home, "running", "*", "*", `${guid}*`)).length > 0;
  await until("the file is staged", isStaged);
  await box.ok("down", "--session", "a");
  await until("the file is gone", () => !isStaged());
  assert.deepEqual(fs.readdirSync(box.folder("files")), []);
});
