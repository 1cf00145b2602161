// What agents do and must not do in the person's Chrome, whichever way it is reached.

import assert from "node:assert/strict";
import fs from "node:fs";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Cdp } from "./cdp.js";
import { agentBrowser, popupAndSubmit } from "./jobs.js";
import { until } from "./sandbox.js";

/**
 * Three stock clients each get through a form, a popup and a screenshot.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {import("./site.js").Site} site
 */
export async function workAtOnce(box, site) {
  /** @type {Record<string, (url: string, who: string) => Promise<[Uint8Array, string[]]>>} */
  const workers = {
    async playwright(url, who) {
      const [context] = (await chromium.connectOverCDP(url)).contexts();
      const page = await context.newPage();
      await page.goto(site.url("job", who));
      await page.fill("#name", who);
      await page.frameLocator("#frame").locator("#pressed").click();
      const [popup] = await Promise.all([page.waitForEvent("popup"), page.click("#popup")]);
      await popup.click("#pressed");
      await Promise.all([page.waitForURL(/submit/), page.click("#submit")]);
      return [await page.screenshot(), context.pages().map((tab) => tab.url())];
    },
    async puppeteer(url, who) {
      const browser = await puppeteer.connect({ browserWSEndpoint: url });
      const page = await browser.newPage();
      await page.goto(site.url("job", who));
      await page.type("#name", who);
      await page.click("#popup");
      const popup = await (await browser.waitForTarget((target) => target.url().includes("/popup"))).page();
      assert.ok(popup);
      await popup.locator("#pressed").click();
      await Promise.all([page.waitForNavigation(), page.click("#submit")]);
      return [await page.screenshot(), (await browser.pages()).map((tab) => tab.url())];
    },
    async "agent-browser"(url, who) {
      const run = agentBrowser(box, who, ["--cdp", url]);
      await run("open", site.url("job", who));
      await run("fill", "#name", who);
      await popupAndSubmit(run);
      await run("screenshot", `${box.dir}/shot.png`);
      return [fs.readFileSync(`${box.dir}/shot.png`), (await run("tab")).match(/http\S+/g) ?? []];
    },
  };
  await Promise.all(Object.entries(workers).map(async ([who, work]) => {
    const [image, tabs] = await work((await box.up(who, "--browser", "mine", "--purpose", who)).cdp_ws, who);
    assert.ok(Buffer.from(image).includes("IEND"));
    assert.deepEqual(tabs.filter((url) => url !== "about:blank").toSorted(), [site.url("popup", who), site.url("submit", who)]);
    await until(`the site has seen the popup of ${who}`, () => site.seen[who].popup === "true", 10_000);
    assert.equal(site.seen[who].name, who);
  }));
}

/**
 * Tries all that Chrome would let a debugger do to the person, on a page, a frame and a worker.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {import("./site.js").Site} site
 * @param {string | undefined} personsUrl
 */
export async function checkRefusals(box, site, personsUrl) {
  const cdp = await Cdp.connect(box, (await box.up("prying", "--browser", "mine")).cdp_ws);
  assert.deepEqual((await cdp.send("Storage.getCookies")).cookies, []);
  const { session } = await cdp.open(site.url("job", "prying"));
  await cdp.send("Target.setAutoAttach", { autoAttach: true, flatten: true, waitForDebuggerOnStart: false }, session);
  await cdp.evaluate(session, `void new Worker("/w.js")`);
  const child = async (/** @type {string} */ type) => (await cdp.event("Target.attachedToTarget", ({ targetInfo }) => targetInfo.type === type)).sessionId;
  const { extension_id } = await box.json("setup", "extension", "--dry-run");
  const [bank, cookie] = ["http://bank.test/", { name: "login", value: "x", domain: "bank.test" }];
  /** @type {[string, object?][]} */
  const refused = [
    ["Page.navigate", { url: `chrome-extension://${extension_id}/manifest.json` }],
    ["Page.navigate", { url: "file:///etc/hostname" }],
    ["Page.navigate", { url: "chrome://version" }],
    ["Page.navigate", { url: "data:text/html,x" }],
    ["Page.navigate", { url: (await box.json("status")).url }],
    ["Target.createTarget", { url: "file:///etc/hostname" }],
    ["Target.createBrowserContext"],
    ["Network.getCookies", { urls: [bank] }],
    ["Network.setCookie", cookie],
    ["Network.deleteCookies", cookie],
    ["Storage.setCookies", { cookies: [cookie] }],
    ["Network.clearBrowserCookies"],
    ["Storage.clearCookies"],
    ["Storage.clearDataForOrigin", { origin: bank, storageTypes: "all" }],
    ["Storage.getUsageAndQuota", { origin: bank }],
    ["Input.dispatchKeyEvent", { type: "keyDown", commands: ["Paste"] }],
    ["Input.dispatchKeyEvent", { type: "keyDown", modifiers: 2, windowsVirtualKeyCode: 86 }],
    ["Network.loadNetworkResource", { url: bank, options: { disableCache: true, includeCredentials: true } }],
    ["DOM.getFileInfo", { objectId: "1" }],
    ["Fetch.fulfillRequest", { requestId: "1", responseCode: 200, responseHeaders: [{ name: "Set-Cookie", value: "a=b" }] }],
    ["Browser.grantPermissions", { permissions: ["clipboardReadWrite"] }],
    ["Tracing.start"],
  ];
  for (const on of [undefined, session, await child("iframe"), await child("worker")]) {
    for (const [method, params] of refused) await assert.rejects(cdp.send(method, params, on), /tabmux: /, method);
    for (const method of ["Storage.getCookies", "Network.getAllCookies", "Network.getCookies"]) {
      assert.deepEqual((await cdp.send(method, {}, on)).cookies.map((/** @type {any} */ { value }) => value), ["hush-here"]);
    }
  }
  const { targetId } = await cdp.send("Target.createTarget", { url: "about:blank", background: false }, session);
  assert.ok((await cdp.targets()).some((page) => page.targetId === targetId));
  await cdp.send("Page.bringToFront", {}, session);
  await cdp.send("Target.activateTarget", { targetId });
  assert.ok((await cdp.targets()).every(({ url }) => url !== personsUrl));

  cdp.heard.length = 0;
  await cdp.send("Network.enable", {}, session);
  await cdp.send("Fetch.enable", { patterns: [{ urlPattern: "*paused*" }] }, session);
  await cdp.evaluate(session, `fetch("/note").then(() => void fetch("/paused"))`);
  await Promise.all([cdp.event("Network.requestWillBeSentExtraInfo"), cdp.event("Fetch.requestPaused")]);
  assert.doesNotMatch(JSON.stringify(cdp.heard), /hush/);
}
