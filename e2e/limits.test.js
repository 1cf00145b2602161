// Whatever a client can make has a limit. At it, the client is told so and can go on, and its neighbour notices nothing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

async function setUp(t) {
  const box = sandbox(t);
  const site = await Site.start(box);
  const connect = async (who) => Cdp.connect(box, (await box.up(who)).cdp_ws);
  const neighbour = await connect("neighbour");
  const { session } = await neighbour.open(site.url("page", "neighbour"));
  const checkNeighbour = async () => assert.equal(await neighbour.evaluate(session, "document.title"), "page neighbour");
  return { box, site, connect, checkNeighbour };
}

/** Makes all the calls at once, and gives the results of those that succeed and the distinct errors of the rest. */
async function burst(count, call) {
  const replies = await Promise.all(Array.from({ length: count }, call));
  const results = replies.filter(({ error }) => !error).map(({ result }) => result);
  const errors = new Set(replies.filter(({ error }) => error).map(({ error }) => error.message));
  return { results, errors: [...errors].join("\n") };
}

test("a chain of browser sessions is refused at its depth, and ends with its connection", async (t) => {
  const { connect, checkNeighbour } = await setUp(t);
  const cdp = await connect("a");
  let session;
  for (let depth = 0; depth < 64; depth++) session = (await cdp.send("Target.attachToBrowserTarget", {}, session)).sessionId;
  await assert.rejects(cdp.send("Target.attachToBrowserTarget", {}, session), /the limit is 64 levels of sessions.*; attach from/);

  const { results, errors } = await burst(1000, () => cdp.attempt("Target.attachToBrowserTarget"));
  assert.equal(results.length, 256 - 64);
  assert.match(errors, /^tabmux: the limit is 256 further browser sessions in a lease; .*detachFromTarget.*$/);

  cdp.socket.close();
  const next = await connect("a");
  await until("the sessions have ended", async () => (await next.attempt("Target.attachToBrowserTarget")).result);
  await checkNeighbour();
});

test("a burst of attaches stops at the limits, and a frame beyond them still runs", async (t) => {
  const { box, site, connect, checkNeighbour } = await setUp(t);
  const cdp = await connect("a");
  const page = await cdp.open(site.url("page", "a"));
  await cdp.send("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: true, flatten: true }, page.session);
  const tabs = [];
  for (let made = 0; made < 16; made++) {
    const { targetId } = await cdp.send("Target.createTarget", { url: "about:blank" });
    tabs.push(targetId);
  }
  const attach = (targetId) => () => cdp.attempt("Target.attachToTarget", { targetId, flatten: true });

  const onOne = await burst(200, attach(tabs[0]));
  assert.equal(onOne.results.length, 128);
  assert.match(onOne.errors, /^tabmux: the limit is 128 sessions on one target; .*$/);

  // The connection itself and the page's session count too.
  let sessions = 2 + 128;
  const others = [...tabs.slice(1), ...(await cdp.targets("tab")).map(({ targetId }) => targetId)];
  for (const targetId of others) sessions += (await burst(128, attach(targetId))).results.length;
  assert.equal(sessions, 4096);
  const atLimit = /the limit is 4096 sessions in a lease; end some with Target.detachFromTarget/;
  await assert.rejects(cdp.attach(page.targetId), atLimit);
  await assert.rejects(cdp.send("Target.createTarget", { url: "about:blank" }), atLimit);
  await assert.rejects(cdp.send("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: false, flatten: true, filter: [{ type: "tab" }] }), atLimit);

  cdp.heard.length = 0;
  const addFrame = `new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"),
    { src: "${site.otherOrigin}/frame", onload: () => onload("loaded") })))`;
  assert.equal(await cdp.evaluate(page.session, addFrame), "loaded");
  assert.equal(await cdp.evaluate(page.session, `new Promise((done) => {
    new Worker(URL.createObjectURL(new Blob(["postMessage('ran')"]))).onmessage = ({ data }) => done(data) })`), "ran");
  assert.deepEqual(cdp.heard.filter(({ method }) => method?.endsWith("Target")), []);

  await cdp.send("Target.detachFromTarget", { sessionId: onOne.results[0].sessionId });
  await cdp.attach(page.targetId);
  await box.ok("down", "--session", "a");
  await checkNeighbour();
});

test("contexts, interception and kept settings stop at their limits", async (t) => {
  const { box, connect, checkNeighbour } = await setUp(t);
  const cdp = await connect("a");
  const contexts = await burst(300, () => cdp.attempt("Target.createBrowserContext"));
  assert.equal(contexts.results.length, 256);
  assert.match(contexts.errors, /^tabmux: the limit is 256 browser contexts in a lease; .*disposeBrowserContext$/);
  await cdp.send("Target.disposeBrowserContext", contexts.results[0]);
  await cdp.send("Target.createBrowserContext");

  const { results } = await burst(17, () => cdp.attempt("Target.attachToBrowserTarget"));
  const intercepting = await burst(17, (_, index) => cdp.attempt("Fetch.enable", {}, results[index].sessionId));
  assert.equal(intercepting.results.length, 16);
  assert.match(intercepting.errors, /the limit is 16 browser sessions with Fetch enabled/);

  const long = { behavior: "allow", downloadPath: `/${"x".repeat(20_000)}` };
  await assert.rejects(cdp.send("Browser.setDownloadBehavior", long), /the limit is 16384 bytes/);
  await box.ok("down", "--session", "a");
  await checkNeighbour();
});
