// Agents in a headed browser, beside a person.
// Needs: desktop

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Cdp } from "./support/cdp.js";
import { Desktop } from "./support/desktop.js";
import { sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

/** The person has a tab in the shared Chrome, and types in their editor. */
async function setUp(t) {
  const box = sandbox(t);
  const [desktop, site] = [await Desktop.start(box), await Site.start(box)];
  await box.up("first");
  await until("Chrome has a window", () => desktop.shows("default .* agents"));
  assert.equal(desktop.interruptions, 0);
  await desktop.browse(site.url("person", "person"));
  await until("the person's tab is active", () => desktop.shows("person"));
  await desktop.focus("editor");
  return { box, desktop, site };
}

const connect = {
  playwright: async (url) => (await chromium.connectOverCDP(url)).contexts()[0],
  puppeteer: (url) => puppeteer.connect({ browserWSEndpoint: url, protocolTimeout: 60_000 }),
};

/** Paints the page from an animation callback, which a hidden tab never runs, and gives the colour in a screenshot. */
async function paintAndCapture(page, colour) {
  await page.evaluate(`new Promise((done) => requestAnimationFrame(() => done(document.body.style.background = "rgb(${colour})")))`);
  const image = Buffer.from(await page.screenshot()).toString("base64");
  return page.evaluate(`(async () => {
    const context = new OffscreenCanvas(400, 400).getContext("2d");
    context.drawImage(await createImageBitmap(await (await fetch("data:image/png;base64,${image}")).blob()), 0, 0);
    return context.getImageData(300, 300, 1, 1).data.slice(0, 3).join();
  })()`);
}

test("opening, activating, clicking, typing, capturing and resizing leave the person's focus, tab and size alone", async (t) => {
  const { box, desktop, site } = await setUp(t);
  const [before, size] = [desktop.interruptions, await until("the person's page reports", () => site.seen.person.size)];
  const agents = Object.keys(connect).flatMap((client) => ["shared", "private"].map((jar) => [client, jar]));
  const pages = await Promise.all(
    agents.map(async ([client, jar], index) => {
      const page = await (await connect[client]((await box.up(client + jar, `--${jar}`)).cdp_ws)).newPage();
      await page.goto(site.url("page", client + jar));
      await page.bringToFront();
      await page.click("#button");
      await page.type("#text", "hello");
      await page.click("#file");
      page.once("dialog", (dialog) => dialog.accept());
      assert.deepEqual(await page.evaluate("[trusted, text.value, confirm()]"), [true, "hello", true]);
      await (page.setViewportSize ?? page.setViewport).call(page, { width: 500 + index, height: 450 });
      for (const colour of [`${index},200,0`, `${index},0,200`]) assert.equal(await paintAndCapture(page, colour), colour);
      return page;
    }),
  );
  assert.deepEqual(await Promise.all(pages.map((page) => page.evaluate("innerWidth"))), [500, 501, 502, 503]);
  await Promise.all(pages.map((page) => page.close()));
  assert.deepEqual([await desktop.focused(), desktop.interruptions], ["editor", before]);
  assert.deepEqual([await desktop.shows("person"), site.seen.person.size, site.seen.person.hidden], [true, size, undefined]);
});

test("after an agent's popup the person has their tab back, and from a window of tabmux's own their keyboard too", async (t) => {
  const { box, desktop, site } = await setUp(t);
  for (const jar of ["private", "shared"]) {
    const [page] = (await connect.playwright((await box.up(jar, `--${jar}`)).cdp_ws)).pages();
    await page.goto(site.url("page", jar));
    for (const open of [() => page.click("#popup"), () => page.evaluate(`void open("/popup?who=${jar}")`)]) {
      await desktop.focus("editor");
      const before = desktop.interruptions;
      const [popup] = await Promise.all([page.waitForEvent("popup"), open()]);
      await popup.waitForLoadState();
      await until("Chrome has taken the keyboard", () => desktop.interruptions > before);
      await until("the person's tab is active", async () => (await desktop.shows("person")) && !(await desktop.shows("popup")));
      if (jar === "private") await until("the editor has the keyboard", async () => (await desktop.focused()) === "editor");

      await desktop.focus("editor");
      await popup.click("#pressed");
      assert.equal(await paintAndCapture(popup, "1,2,3"), "1,2,3");
      assert.equal(await desktop.focused(), "editor");
    }
    await until("the click arrives", () => site.seen[jar].popup === "true");
  }
});

test("Chrome's own prompts neither hang an agent nor keep the person's tab", async (t) => {
  const { box, desktop, site } = await setUp(t);
  const page = await (await connect.puppeteer((await box.up("prompted")).cdp_ws)).newPage();
  await page.goto(site.url("page", "prompted"));
  const before = desktop.interruptions;
  assert.equal(await page.evaluate("Notification.requestPermission()"), "denied");
  assert.equal(await page.evaluate("navigator.mediaDevices.getDisplayMedia().catch(({ name }) => name)"), "NotAllowedError");
  assert.equal(await page.evaluate("print(); 'returned'"), "returned");
  assert.deepEqual([await desktop.focused(), desktop.interruptions], ["editor", before]);

  await page.click("#button");
  await page.evaluate("onbeforeunload = (event) => event.preventDefault(); 1");
  const asked = new Promise((done) => page.once("dialog", done));
  const leaving = page.goto(site.url("popup", "prompted"));
  const dialog = await asked;
  await until("Chrome has raised the tab", () => desktop.shows("page prompted"));
  await dialog.accept();
  await leaving;
  await until("the person's tab is active", () => desktop.shows("person"));

  // No call of CDP's can tell of a prompt for a password, or answer one that is open.
  page.evaluate(`fetch("/password")`).catch(() => {});
  const stall = await until("the wait is explained", async () => (await box.events()).find(({ event }) => event === "stall"));
  assert.deepEqual([stall.session, /password/.test(stall.reason)], ["prompted", true]);
});

test("a headed launch's page runs with no client, behind the person's focus", async (t) => {
  const box = sandbox(t);
  const [desktop, site] = [await Desktop.start(box), await Site.start(box)];
  const profile = `--user-data-dir=${box.folder("karma-1")}`;
  box.spawn((await box.ok("chrome-path")).trim(), [profile, site.url("frames", "alone")]);
  await until("the page draws", () => site.seen.alone?.drawn === "visible");
  assert.deepEqual([await desktop.focused(), desktop.interruptions], ["editor", 0]);
});

test("a headed launch can fill the screen, with its flag or with a call", async (t) => {
  const box = sandbox(t);
  await Desktop.start(box);
  const options = { executablePath: (await box.ok("chrome-path")).trim(), env: box.env, headless: false, defaultViewport: null };
  const fillsScreen = "innerWidth == screen.availWidth";
  const called = await puppeteer.launch(options);
  box.defer(() => called.close());
  const page = await called.newPage();
  assert.equal(await page.evaluate(fillsScreen), false);
  await called.setWindowBounds(await page.windowId(), { windowState: "maximized" });
  await page.waitForFunction(fillsScreen);

  const flagged = await puppeteer.launch({ ...options, args: ["--start-maximized"] });
  box.defer(() => flagged.close());
  await (await flagged.pages())[0].waitForFunction(fillsScreen);
});

test("a headless lease is granted while `default` has a window", async (t) => {
  const { box } = await setUp(t);
  const [lease, again] = [await box.up("quiet", "--headless"), await box.up("quiet")];
  assert.partialDeepStrictEqual(lease, { browser: "default-headless", headless: true });
  assert.equal(again.cdp_ws, lease.cdp_ws);
  await box.refuses(1, /already in use headed/, "up", "--session", "first", "--headless");
  await box.ok("down", "quiet");
  assert.deepEqual((await box.browsers()).map(({ name }) => name), ["default"]);
});

test("the person's downloads, dialogs and popups stay theirs, even beside a stopped client", async (t) => {
  const { box, desktop, site } = await setUp(t);
  const { cdp_ws } = await box.up("a");
  const playwright = `const browser = await (await import(${JSON.stringify(import.meta.resolve("playwright-core"))})).chromium.connectOverCDP("${cdp_ws}"); console.log("ready")`;
  const stopped = box.spawn(process.execPath, ["--input-type=module", "-e", playwright]);
  await once(stopped.stdout, "data");
  const listener = await Cdp.connect(box, (await box.up("b")).cdp_ws);
  await listener.send("Target.setDiscoverTargets", { discover: true });
  await listener.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: box.folder("b"), eventsEnabled: true });

  await desktop.focus("person");
  await desktop.xdotool("key", "c");
  await until("the person is asked", () => site.seen.person.asking);
  await until("the person has said yes", () => desktop.xdotool("key", "Return").then(() => site.seen.person.sure));
  assert.equal(site.seen.person.sure, "true");

  stopped.kill("SIGSTOP");
  await desktop.xdotool("key", "p");
  await until("the person's popup is in front", () => desktop.shows("popup person"), 8000);
  await desktop.browse(site.url("download", "person"));
  const file = path.join(box.env.HOME, "Downloads/report.txt");
  await until("the file is in Downloads", () => fs.existsSync(file) && fs.readFileSync(file, "utf8") === "report of person");
  assert.doesNotMatch(JSON.stringify(listener.heard), /person|download/);
  assert.deepEqual(fs.readdirSync(box.folder("b")), []);
});
