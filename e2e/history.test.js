// What `tabmux history` keeps, and what it must not.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { agentAt } from "./support/dashboard.js";
import { pageOf } from "./support/everyday.js";
import { sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";

async function history(box, ...words) {
  const lines = (await box.ok("history", ...words, "--json")).split("\n");
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

function storedBytes(box) {
  const files = fs.readdirSync(box.home).filter((name) => name.startsWith("history"));
  return files.map((name) => fs.readFileSync(path.join(box.home, name), "latin1")).join();
}

test("a session's history outlives its lease and the daemon, and holds no secret", async (t) => {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  const cookies = box.file("cookies.txt", "127.0.0.1\tFALSE\t/\tFALSE\t0\tuser\tsecret-cookie\n");
  const lease = await box.up("buyer-7f3a", "--sites", "127.0.0.1", "--from", cookies, "--only", "127.0.0.1", "--purpose", "Buy\u001b[2J socks");
  const browser = await chromium.connectOverCDP(lease.cdp_ws);
  const [page] = browser.contexts()[0].pages();
  await page.goto(`${shop.origin.replace("//", "//me:secret-password@")}/files?q=secret-query#secret-fragment`);
  await page.evaluate("location.hash = 'secret-too'");
  await page.fill("[name=card]", "secret-card");
  box.folder("secret-folder");
  await page.setInputFiles("[type=file]", box.file("secret-folder/cv.pdf", "secret-content"));
  await page.setInputFiles("[type=file]", { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("secret-content") });
  await Promise.all([page.waitForEvent("download"), page.click("a")]);
  await page.click("button");
  await page.waitForURL("**/account");
  await page.evaluate("history.pushState(null, '', '/account/settings')");
  await assert.rejects(page.goto("http://elsewhere.test/secret-path"));
  await box.refuses(2, /timeout/, "ask", "Anybody?", "--session", "buyer-7f3a", "--timeout", "0.1");
  await (await pageOf(box, await box.up("other"))).goto("data:text/html,secret-page");
  await box.ok("down", "--session", "buyer-7f3a");
  await box.ok("stop");

  const entries = await history(box, "BUYER");
  assert.deepEqual(entries.map(({ kind, url, name, site, host, outcome, reason }) => [kind, url?.replace(shop.origin, ""), name ?? site ?? host ?? outcome ?? reason]), [
    ["login", undefined, "127.0.0.1"],
    ["page", "/files", undefined],
    ["upload", "/files", "cv.pdf"],
    ["upload", "/files", "notes.txt"],
    ["download", "/report", "report.txt"],
    ["page", "/account", undefined],
    ["page", "/account/settings", undefined],
    ["blocked", undefined, "elsewhere.test"],
    ["ask", undefined, undefined],
    ["ask", undefined, "timeout"],
    ["end", undefined, "down"],
  ]);
  assert.partialDeepStrictEqual(entries[1], { session: "buyer-7f3a", label: null, folder: box.dir });
  assert.deepEqual((await history(box, "other")).map(({ summary }) => summary), ["opened data:", "ended: tabmux was stopped"]);
  assert.doesNotMatch(storedBytes(box), /secret/);
  assert.equal(fs.statSync(path.join(box.home, "history.db")).mode & 0o077, 0);
  const text = await box.ok("history", "--since", "1");
  assert.match(text, /buyer-7f3a .* Buy \[2J socks\n[^]*downloaded report.txt[^]*ended: its agent gave it up/);
  assert.deepEqual([await history(box, "--since", "0"), await history(box, "nobody")], [[], []]);
  await box.refuses(1, /not running[^]*tabmux history/, "log", "default");

  box.configure({ history_days: 0 });
  await (await pageOf(box, await box.up("unseen"))).goto(`${shop.origin}/cart`);
  assert.deepEqual([await history(box), storedBytes(box)], [[], ""]);
  await box.refuses(1, /history_days is 0/, "up", "--record");
});

test("--record adds the requests that can change something, and pictures", async (t) => {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  const { url, admin } = await serve(box);
  const lease = await box.up("recorded", "--record");
  const page = await pageOf(box, lease);
  const isPictured = () => until("the page has a picture", async () => (await history(box)).findLast(({ kind }) => kind === "page").pictures);
  const pictures = async () => (await history(box, "recorded")).flatMap((entry) => entry.pictures ?? []);

  await t.test("from pages, frames, forms and workers, answered or not", async () => {
    shop.pages["/framed"] = `<script>fetch("/from-frame", { method: "PUT" })</script>`;
    await page.goto(`${shop.origin}/cart`);
    await page.click("#go");
    await page.evaluate(`document.body.insertAdjacentHTML("beforeend", "<iframe src=${shop.origin.replace("127.0.0.1", "localhost")}/framed></iframe>")`);
    await page.evaluate(`void new Worker(URL.createObjectURL(new Blob(["onmessage = () => fetch('${shop.origin}/from-worker', { method: 'PATCH' }); postMessage(0)"]))).addEventListener("message", ({ target }) => target.postMessage(0))`);
    await until("all have answers", async () => (await history(box)).filter(({ kind }) => kind === "request").length === 3);
    await isPictured();
    await page.goto(`${shop.origin}/files`);
    await Promise.all([page.waitForNavigation(), page.click("button")]);
    await page.evaluate("void fetch('/never', { method: 'POST' })");
    await isPictured();
    const picture = await fetch(`${url}/api/v1/history/pictures/${(await pictures())[0]}`, { headers: { authorization: `Bearer ${admin}` } });
    assert.deepEqual([...(await picture.bytes()).subarray(0, 2)], [0xff, 0xd8]);
  });

  await t.test("none while the person has control, nor of what they have typed", async () => {
    await page.goto(`${shop.origin}/form`);
    await isPictured();
    const view = await Cdp.connect(box, `${url.replace("http", "ws")}/api/v1/leases/${lease.id}/view?token=${admin}`);
    const session = await view.attach((await view.targets())[0].targetId);
    await view.send("Tabmux.takeControl");
    const before = await pictures();
    await view.send("Tabmux.goBack", {}, session);
    await until("the person's page is noted", async () => (await history(box)).at(-1).by_person);
    await view.send("Input.insertText", { text: "secret-typing" }, session);
    await view.send("Tabmux.giveBack");
    await page.evaluate("document.body.style.background = 'red'; location.hash = 'step2'");
    await page.mouse.click(600, 500);
    await new Promise((resolve) => setTimeout(resolve, 3500));
    assert.deepEqual(await pictures(), before);
  });

  await t.test("a token sees only its own", async () => {
    const create = async () => caller(url, (await box.json("token", "create", "ci")).token);
    const api = await create();
    await agentAt(box, (await api("POST /api/v1/leases", { session: "recorded" })).body, `${shop.origin}/popup`);
    assert.deepEqual((await api("GET /api/v1/history?session=recorded")).body.map((entry) => entry.url), [`${shop.origin}/popup`]);
    assert.deepEqual((await api("GET /api/v1/history/sessions")).body.map(({ entries }) => entries), [1]);
    assert.equal((await api(`GET /api/v1/history/pictures/${(await pictures())[0]}`)).status, 404);
    await box.ok("token", "revoke", "ci");
    const namesake = await create();
    for (const route of ["history", "events?since=2000-01-01T00:00:00Z"]) assert.deepEqual((await namesake(`GET /api/v1/${route}`)).body, []);
  });

  await box.ok("down", "recorded");
  const requests = (await history(box)).filter(({ kind }) => kind === "request");
  assert.deepEqual(requests.map((entry) => `${entry.method} ${new URL(entry.url).pathname} ${entry.status}`).toSorted(),
    ["PATCH /from-worker 200", "POST /add 200", "POST /never null", "POST /order 303", "PUT /from-frame 200"]);
  assert.doesNotMatch(storedBytes(box), /secret-/);
});
