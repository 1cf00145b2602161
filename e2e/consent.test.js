// The person's Chrome through the switch at chrome://inspect/#remote-debugging.
// Needs: desktop
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Cdp } from "./support/cdp.js";
import { Desktop } from "./support/desktop.js";
import { everydayDir } from "./support/everyday.js";
import { atHome, startChrome } from "./support/person.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";
import { checkRefusals, workAtOnce } from "./support/visits.js";

const MINE = ["--browser", "mine"];
const state = async (box) => (await box.json("status")).mine.map((profile) => profile.state).join();

test("the real switch asks once, and then serves agents and --from mine", async (t) => {
  const box = sandbox(t);
  const [desktop, site, dir] = [await Desktop.start(box), await Site.start(box), everydayDir(box)];
  fs.mkdirSync(dir, { recursive: true });
  fs.writeFileSync(path.join(dir, "Local State"), JSON.stringify({ devtools: { remote_debugging: { "user-enabled": true } } }));
  fs.writeFileSync(path.join(dir, "DevToolsActivePort"), "0\n");
  await startChrome(box, dir, [site.url("person", "person")]);
  await until("Chrome listens", () => fs.readFileSync(path.join(dir, "DevToolsActivePort"), "utf8").includes("/"));
  await desktop.focus("person");
  const waiting = box.spawn(TABMUX, ["up", ...MINE, "--session", "first"]);
  assert.match(String(await once(waiting.stderr, "data")), /waiting for you to click Allow/);
  await sleep(1500);
  await desktop.xdotool("key", "Tab", "Return");
  assert.equal((await waiting.done).code, 0);
  await workAtOnce(box, site);
  await until("the person's tab is in front", () => desktop.shows("person"));
  const signer = await Cdp.connect(box, (await box.up("first", ...MINE)).cdp_ws);
  await signer.evaluate((await signer.open(site.url("page", "first"))).session, `document.cookie = "login=hush-here"`);
  await checkRefusals(box, site, site.url("person", "person"));
  assert.equal((await box.up("copy", "--headless", "--sites", "127.0.0.1", "--from", "mine")).logins[0].copied, 1);
  await box.up("claimer", ...MINE, "--claim", "who=person");
  await box.ok("down", "--all");
  assert.ok(await desktop.shows("person"));
  assert.equal(await state(box), "connected");
});

test("five agents wait behind one handshake, and a denial is not retried", async (t) => {
  const box = sandbox(t);
  const { person } = await atHome(box);
  await box.ok("setup", "extension", "--remove");
  await person.inWorker("void setTimeout(() => chrome.management.uninstallSelf(), 100)");
  await until("the extension has gone", async () => (await state(box)) === "");
  const [held, { port, pathname }] = [[], new URL(person.url)];
  const gate = net.createServer((socket) => held.push(socket.on("error", () => {}))).listen(0, "127.0.0.1");
  await once(gate, "listening");
  box.defer(() => gate.close());
  fs.writeFileSync(path.join(everydayDir(box), "DevToolsActivePort"), `${gate.address().port}\n${pathname}`);

  await box.refuses(2, /click Allow/, "up", ...MINE, "--wait", "1");
  const leases = Promise.all([1, 2, 3, 4, 5].map((index) => box.up(`agent${index}`, ...MINE)));
  await sleep(2000);
  assert.equal(await state(box), "waiting");
  held[0].pipe(net.connect(Number(port), "127.0.0.1").on("error", () => {})).pipe(held[0]);
  for (const { cdp_ws } of [...(await leases), ...(await leases)]) assert.equal((await (await Cdp.connect(box, cdp_ws)).targets()).length, 1);
  assert.equal(held.length, 1);

  await box.ok("stop");
  gate.on("connection", (socket) => socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  for (let index = 0; index < 5; index++) await box.refuses(2, /not allowed/, "up", ...MINE);
  assert.equal(held.length, 2);
});

test("a closed browser's file does not hide a running one, which may listen on IPv6", async (t) => {
  const box = sandbox(t);
  const listen = async (host, status) => {
    const server = net.createServer((socket) => socket.on("error", () => {}).end(`HTTP/1.1 ${status}\r\n\r\n`)).listen(0, host);
    await once(server, "listening");
    box.defer(() => server.close());
    return server.address().port;
  };
  const leaveFile = (brand, port) => {
    const folder = box.folder(`home/.config/${brand}`);
    fs.writeFileSync(path.join(folder, "DevToolsActivePort"), `${port}\n/devtools/browser/x`);
  };
  leaveFile("google-chrome", 1);
  leaveFile("chromium", await listen("127.0.0.1", "404 Not Found"));
  assert.doesNotMatch((await box.tabmux(["up", ...MINE, "--wait", "1"])).stderr, /not allowed/);
  leaveFile("microsoft-edge", await listen("::1", "403 Forbidden"));
  await box.refuses(2, /not allowed/, "up", ...MINE);
  assert.deepEqual((await box.json("status")).mine.map(({ name }) => name), ["mine:edge"]);
});
