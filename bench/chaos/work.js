// What a job does in its lease, with each kind of client.

import { once } from "node:events";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Tap } from "./tap.js";

/**
 * @typedef {import("../../e2e/support/cdp.js").Cdp} Cdp
 * @typedef {{ address: string, opensMore: boolean }} Task
 * @typedef {(cdp: Cdp, task: Task) => Promise<void>} Work
 */

/** A reply came from another page than the one that was called. */
export class Misrouted extends Error {}

/**
 * Runs a stock client on the socket of `cdp`.
 * @param {Cdp} cdp
 * @param {(url: string) => Promise<void>} client
 */
async function throughTap(cdp, client) {
  const tap = new Tap(cdp.socket);
  const cut = once(cdp.socket, "close").then(() => Promise.reject(new Error("the connection was cut")));
  await Promise.race([tap.listen().then(client), cut]);
}

/** @type {Work} */
export function withPlaywright(cdp, { address, opensMore }) {
  return throughTap(cdp, async (url) => {
    const [context] = (await chromium.connectOverCDP(url)).contexts();
    const [page] = context.pages();
    await page.goto(address);
    if (opensMore) await Promise.all([page.waitForEvent("popup"), page.click("#popup")]);
  });
}

/** @type {Work} */
export function withPuppeteer(cdp, { address, opensMore }) {
  return throughTap(cdp, async (url) => {
    const browser = await puppeteer.connect({ browserWSEndpoint: url });
    const [page] = await browser.pages();
    await page.goto(address);
    if (opensMore) await Promise.all([browser.waitForTarget((target) => target.url().includes("/popup")), page.click("#popup")]);
  });
}

/**
 * Gives the lease's first tab, and with `opensMore` one in a new context too.
 * @param {Cdp} cdp
 * @param {boolean} opensMore
 */
async function tabsFor(cdp, opensMore) {
  await cdp.send("Target.setDiscoverTargets", { discover: true });
  const tabs = [(await cdp.targets())[0].targetId];
  if (opensMore) {
    const { browserContextId } = await cdp.send("Target.createBrowserContext");
    tabs.push((await cdp.send("Target.createTarget", { url: "about:blank", browserContextId })).targetId);
  }
  return tabs;
}

/** @type {Work} */
export async function withBareClient(cdp, { address, opensMore }) {
  for (const tab of await tabsFor(cdp, opensMore)) {
    const { session } = await cdp.load(tab, address);
    const shown = await cdp.evaluate(session, "location.href");
    if (shown.includes("who=") && shown !== address) throw new Misrouted(shown);
    if (shown !== address) throw new Error(`the page shows ${shown}`);
  }
}

/**
 * The scripted Chrome answers every evaluation with the id of the page.
 * @type {Work}
 */
export async function onScriptedChrome(cdp, { address, opensMore }) {
  for (const tab of await tabsFor(cdp, opensMore)) {
    const session = await cdp.attach(tab);
    await cdp.send("Page.navigate", { url: address }, session);
    const { result } = await cdp.send("Runtime.evaluate", { expression: "" }, session);
    if (result !== tab) throw new Misrouted(result);
  }
}
