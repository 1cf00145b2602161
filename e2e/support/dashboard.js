// The dashboard, in a Chromium of the person's. SHOTS names a folder for a picture of each state.

import assert from "node:assert/strict";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { Cdp } from "./cdp.js";
import { OFFLINE_FLAGS, until } from "./sandbox.js";

export const DESKTOP = { viewport: { width: 1280, height: 820 } };
export const PHONE = { viewport: { width: 390, height: 760 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true };
export const PHONE_ON_ITS_SIDE = { width: 800, height: 360 };

/**
 * Starts the person's browser. Gives a function that opens an address in a new window of it.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function personsBrowser(box) {
  const browser = await chromium.launch({ executablePath: (await box.json("config")).chrome, args: OFFLINE_FLAGS, env: box.env });
  box.defer(() => browser.close());
  /**
   * @param {string} url
   * @param {import("playwright-core").BrowserContextOptions} [device]
   */
  return async (url, device = DESKTOP) => {
    const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"], ...device });
    context.setDefaultTimeout(20_000);
    const dashboard = new Dashboard(await context.newPage());
    await dashboard.page.goto(url);
    return dashboard;
  };
}

/**
 * An agent that has one tab at this address, through a bare client.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {{ cdp_ws: string }} lease
 * @param {string} url
 */
export async function agentAt(box, lease, url) {
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const { targetId, session } = await cdp.load((await cdp.targets())[0].targetId, url);
  return { cdp, targetId, session, evaluate: (/** @type {string} */ expression) => cdp.evaluate(session, expression) };
}

export class Dashboard {
  /** What the page's scripts have thrown. @type {Error[]} */
  errors = [];

  /** @param {import("playwright-core").Page} page */
  constructor(page) {
    this.page = page;
    page.on("pageerror", (error) => this.errors.push(error));
  }

  /** @param {string | RegExp} name */
  button(name) {
    return this.page.getByRole("button", { name, exact: true });
  }

  /** @param {string | RegExp} text */
  shows(text) {
    return this.page.getByText(text).first().waitFor();
  }

  /** Waits until the person has control of a tab that they can see. */
  hasControl() {
    return this.page.locator(".stage.controlled img").waitFor();
  }

  /** @param {string} path the end of the address that the live view must show */
  async isAt(path) {
    await this.page.locator(".address", { hasText: path }).waitFor();
    await this.page.locator(".stage img").waitFor();
  }

  /**
   * Where a point of the agent's page is on the person's screen.
   * @param {number} x
   * @param {number} y
   * @returns {Promise<{ x: number, y: number }>}
   */
  async pointAt(x, y) {
    const place = (/** @type {HTMLImageElement} */ image) => image.naturalWidth > 0 && { ...image.getBoundingClientRect().toJSON(), whole: image.naturalWidth };
    const { left, top, width, whole } = await until("the picture shows", () => this.page.locator(".stage img").evaluate(place));
    return { x: left + (x * width) / whole, y: top + (y * width) / whole };
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  async clickAt(x, y) {
    await this.hasControl();
    const point = await this.pointAt(x, y);
    await this.page.mouse.click(point.x, point.y);
  }

  /**
   * Checks the page as it is now, in light and in dark.
   * @param {string} name of the state, for its pictures
   */
  async check(name) {
    const { page } = this;
    // This way in is not held back by the page's content security policy.
    if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      await page.emulateMedia({ colorScheme });
      if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/${name}-${colorScheme}.png` });
      /** @type {import("axe-core").AxeResults} */
      const { violations, passes } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
      assert.ok(passes.length > 0);
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`), [], `${name}, ${colorScheme}`);
    }
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} scrolls sideways`);
    assert.deepEqual(this.errors, []);
  }
}
