// `--only`: a lease's tabs reach the named hosts and no others.
// Needs: headless-shell openssl root

import assert from "node:assert/strict";
import dgram from "node:dgram";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";
import { Web, listen } from "./support/web.js";

async function setUp(t) {
  const box = sandbox(t);
  const web = await Web.start(box);
  const lease = await box.up("agent", "--only", "shop.test");
  return { box, web, lease, cdp: await Cdp.connect(box, lease.cdp_ws) };
}

const fencePort = (box) =>
  JSON.parse(new DatabaseSync(path.join(box.home, "state.db"), { readOnly: true }).prepare("SELECT record FROM leases").get().record).fence_port;

/** Runs in a page, and asks the host for something in every way that it can. */
async function tryEverything(host) {
  const settled = (target) => new Promise((done) => ["load", "error", "message"].forEach((name) => target.addEventListener(name, done)));
  const add = (tag, src) => settled(document.body.appendChild(Object.assign(document.createElement(tag), { src })));
  const get = (url) => fetch(url, { mode: "no-cors" }).catch(() => {});
  const code = (name) => `fetch("http://${host}/${name}", { mode: "no-cors" }).catch(() => {}).then(() => postMessage(1))`;
  navigator.sendBeacon(`http://${host}/beacon`);
  const popup = open(`http://${host}/popup`);
  await Promise.all([
    get(`http://${host}/fetch`),
    get(`https://${host}/secure`),
    get(`/?to=http://${host}/redirect`),
    add("img", `http://${host}/image`),
    add("iframe", `https://${host}/frame`),
    settled(new WebSocket(`ws://${host}/socket`)),
    settled(new WebSocket(`wss://${host}/secure-socket`)),
    settled(new Worker(URL.createObjectURL(new Blob([code("worker")])))),
  ]);
  // The popup has left about:blank once it is of another origin.
  while (await Promise.try(() => popup.document).catch(() => null)) await new Promise((done) => setTimeout(done, 20));
}

test("no route leads out of the fence, and every route within it works", async (t) => {
  const { box, web, cdp } = await setUp(t);
  const { session } = await cdp.open("http://shop.test/");
  const reached = (host) => [...new Set(web.hits.filter((hit) => hit.host === host).map((hit) => hit.path))].filter((it) => it !== "/favicon.ico");
  const outside = ["notshop.test", "shop.test.evil.test", `127.0.0.1:${web.port}`, `localhost:${web.port}`];
  for (const host of [...outside, "cdn.shop.test"]) await cdp.evaluate(session, `(${tryEverything})("${host}")`);
  await until("all ten ways have reached the subdomain", () => reached("cdn.shop.test").length === 10);
  assert.deepEqual(outside.flatMap(reached), []);

  web.pages["/worker.js"] = `oninstall = (event) => event.waitUntil(Promise.allSettled(
    ["notshop.test", "sw.shop.test"].map((host) => fetch("https://" + host + "/service", { mode: "no-cors" }))))`;
  await cdp.evaluate((await cdp.open("https://shop.test/")).session, `navigator.serviceWorker.register("/worker.js").then(() => navigator.serviceWorker.ready).then(() => {})`);
  assert.deepEqual([reached("sw.shop.test"), reached("notshop.test")], [["/service"], []]);

  const blocked = (await box.events()).filter(({ event }) => event === "blocked").map(({ host }) => host);
  assert.deepEqual(blocked.toSorted(), ["127.0.0.1", "localhost", "notshop.test", "shop.test.evil.test"]);
});

test("WebRTC sends no UDP", async (t) => {
  const box = sandbox(t);
  box.configure({ chrome_args: [...(await Web.start(box)).flags, "--allow-loopback-in-peer-connection"] });
  const [socket, packets] = [dgram.createSocket("udp4"), []];
  await once(socket.on("message", (packet) => packets.push(packet)).bind(0, "127.0.0.1"), "listening");
  box.defer(() => socket.close());
  const call = async (lease) => {
    const cdp = await Cdp.connect(box, lease.cdp_ws);
    const script = `window.peer = new RTCPeerConnection({ iceServers: [{ urls: "stun:127.0.0.1:${socket.address().port}" }] });
      peer.createDataChannel("");
      peer.setLocalDescription()`;
    await cdp.evaluate((await cdp.open("https://shop.test/")).session, script);
  };
  await call(await box.up("agent", "--only", "shop.test"));
  await call(await box.up("alone", "--own", "--only", "shop.test"));
  box.configure({ ...box.config, chrome: "chromium-headless-shell" });
  await call(await box.up("shell", "--browser", "shell", "--only", "shop.test"));

  box.configure({ ...box.config, allow_unproxied_udp: true });
  await box.refuses(1, /allows unproxied UDP/, "up", "--browser", "loose", "--only", "shop.test");
  assert.equal(packets.length, 0);
  await call(await box.up("control", "--browser", "loose"));
  await until("the same page sends some from a Chrome that allows it", () => packets.length);
});

test("a blocked navigation says why, and a client cannot lift the fence", async (t) => {
  const { box, web, lease, cdp } = await setUp(t);
  const browser = await chromium.connectOverCDP(lease.cdp_ws);
  const page = await (await browser.newContext({ proxy: { server: `http://127.0.0.1:${web.port}`, bypass: "*" } })).newPage();
  const why = /bank.test is outside this lease's fence \(--only shop.test\)/;
  await assert.rejects(page.goto("https://bank.test/"), why);
  for (const scheme of ["http", "https"]) {
    await page.goto("https://shop.test/");
    await page.evaluate(`location = "${scheme}://bank.test/"`);
    await page.getByText(why).waitFor();
  }
  await assert.rejects(page.goto(`file://${box.file("secret.txt", "secret")}`), /file:/);
  await assert.rejects(cdp.send("Target.createTarget", { url: "https://bank.test/" }), why);
  assert.ok(web.hits.every(({ host }) => host !== "bank.test"));
  await browser.close();

  await box.refuses(1, /with the fence --only shop.test\n.*down.*--label/, "up", "--session", "agent", "--only", "bank.test");
  await box.refuses(1, /needs a private jar/, "up", "--only", "shop.test", "--shared");
  const free = await Cdp.connect(box, (await box.up("free")).cdp_ws);
  assert.equal(await free.evaluate((await free.open("https://bank.test/")).session, "document.title"), "bank.test");
});

test("the fence holds across a restart of the daemon, and a lease whose port was taken meanwhile ends", async (t) => {
  const { box, web, lease, cdp } = await setUp(t);
  const [{ targetId }, port] = [await cdp.open("https://shop.test/"), fencePort(box)];
  process.kill((await box.json("status")).pid, "SIGKILL");
  await cdp.closed;
  await box.ok("list");
  const again = await Cdp.connect(box, lease.cdp_ws);
  const script = `Promise.allSettled(["a.shop.test", "bank.test"].map((host) => fetch("https://" + host, { mode: "no-cors" })))
    .then((all) => all.map(({ status }) => status))`;
  assert.deepEqual(await again.evaluate(await again.attach(targetId), script), ["fulfilled", "rejected"]);
  assert.deepEqual([fencePort(box), web.hits.some(({ host }) => host === "bank.test")], [port, false]);

  await box.ok("stop", "--keep-browsers");
  const squatter = net.createServer((socket) => socket.destroy()).listen(port, "127.0.0.1");
  box.defer(() => squatter.close());
  await once(squatter, "listening");
  assert.deepEqual(await box.leases(), []);
  assert.ok((await box.events()).some(({ reason }) => reason === "fence-lost"));
});

test("allowed traffic goes through the upstream proxy, and blocked traffic never gets there", async (t) => {
  const box = sandbox(t);
  const [web, asked] = [await Web.start(box), []];
  const proxy = http.createServer((request, response) => asked.push(request.url) && response.setHeader("content-type", "text/html").end("<title>proxied</title>"));
  proxy.on("connect", (request, socket) => {
    asked.push(request.url);
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(net.connect(web.securePort, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  box.configure({ chrome_args: [...web.flags, `--proxy-server=127.0.0.1:${await listen(box, proxy)}`] });
  const cdp = await Cdp.connect(box, (await box.up("agent", "--only", "shop.test")).cdp_ws);
  for (const [url, title] of [["http://shop.test/a", "proxied"], ["https://shop.test/", "shop.test"]]) {
    const script = `fetch("https://bank.test/", { mode: "no-cors" }).catch(() => document.title)`;
    assert.equal(await cdp.evaluate((await cdp.open(url)).session, script), title);
  }
  assert.ok(asked.includes("http://shop.test/a") && asked.includes("shop.test:443") && !asked.includes("bank.test:443"), asked.join());
});

test("the fence's proxy serves the daemon's own user alone", async (t) => {
  const { box } = await setUp(t);
  const script = `exec 3<>/dev/tcp/127.0.0.1/${fencePort(box)}; printf 'GET http://shop.test/ HTTP/1.0\\r\\n\\r\\n' >&3; head -1 <&3; true`;
  assert.match(await box.output("bash", ["-c", script]), /200 OK/);
  assert.equal(await box.asNobody("bash", "-c", script), "");
});
