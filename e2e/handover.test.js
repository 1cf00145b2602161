// Stock clients at work while a person takes control of their tabs.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";

const IN_CONTROL = /a person has (had )?control/;

const CLIENTS = {
  async playwright(box, url) {
    const browser = await chromium.connectOverCDP(url);
    box.defer(() => browser.close());
    const [context] = browser.contexts();
    const [page] = context.pages();
    return { page, newPage: () => context.newPage(), click: (selector, timeout) => page.click(selector, { timeout }), fill: (selector, text) => page.fill(selector, text) };
  },
  async puppeteer(box, url) {
    const browser = await puppeteer.connect({ browserWSEndpoint: url });
    box.defer(() => browser.disconnect());
    const [page] = await browser.pages();
    const click = (selector, timeout = 30_000) => page.locator(selector).setTimeout(timeout).click();
    return { page, newPage: () => browser.newPage(), click, fill: (selector, text) => page.type(selector, text) };
  },
};

/** The person's hands, through the connection that the dashboard would use. */
async function personAt(box, lease) {
  const token = (await box.ok("token")).trim();
  const view = await Cdp.connect(box, `ws://${new URL(lease.cdp_ws).host}/api/v1/leases/${lease.id}/view?token=${token}`);
  const [{ targetId }] = await view.targets();
  const session = await view.attach(targetId);
  await view.send("Page.startScreencast", {}, session);
  return {
    view,
    take: () => view.send("Tabmux.takeControl"),
    giveBack: () => view.send("Tabmux.giveBack"),
    type: (text) => view.send("Input.insertText", { text }, session),
    reaches: (path) => until(`the tab is at ${path}`, async () => (await view.targets()).some((tab) => tab.targetId === targetId && tab.url.endsWith(path))),
    async click(x, y) {
      for (const type of ["mousePressed", "mouseReleased"]) await view.send("Input.dispatchMouseEvent", { type, x, y, button: "left", clickCount: 1 }, session);
    },
  };
}

/** Lets a call of the agent's reach the daemon. Its outcome is "done", its error's message, or undefined while it waits. */
async function begin(call) {
  const begun = { outcome: undefined };
  begun.ended = call.then(() => "done", (error) => error.message).then((outcome) => (begun.outcome = outcome));
  await new Promise((resolve) => setTimeout(resolve, 500));
  return begun;
}

describe("the hand-over", { concurrency: true }, () => {
  test("agent-browser passes on that a person has control", async (t) => {
    const box = sandbox(t);
    const shop = await Shop.start(box);
    const lease = await box.up("agent");
    const browse = (...words) => box.output("agent-browser", ["--cdp", lease.cdp_ws, ...words]);
    box.defer(() => box.output("agent-browser", ["close"]));
    await browse("open", `${shop.origin}/cart`);
    const person = await personAt(box, lease);
    await person.take();
    await assert.rejects(browse("click", "#go"), IN_CONTROL);
    await person.giveBack();
    await browse("click", "#go");
    await until("the click arrives", () => shop.changes.length > 0);
    assert.deepEqual(shop.changes, ["POST /add"]);
  });

  for (const [name, connect] of Object.entries(CLIENTS)) {
    test(name, { concurrency: false }, async (t) => {
      const box = sandbox(t);
      const shop = await Shop.start(box);
      const lease = await box.up("agent");
      const agent = await connect(box, lease.cdp_ws);
      const { page } = agent;
      const person = await personAt(box, lease);
      const step = (title, work) => t.test(title, async () => {
        await person.giveBack();
        await page.goto(`${shop.origin}/cart`);
        shop.changes.length = 0;
        await work();
      });
      /** All that the page has sent so far has arrived. */
      const changes = async () => (await page.evaluate("fetch('/').then(() => {})"), shop.changes);

      await step("a click that has waited is not sent to the page that the person has gone to", async () => {
        await person.take();
        const clicks = [await begin(page.click("#go")), await begin(page.mouse.click(100, 130))];
        await person.click(60, 215);
        await person.reaches("/account");
        await person.giveBack();
        for (const click of clicks) assert.notEqual(await click.ended, "done");
        assert.match(clicks[1].outcome, IN_CONTROL);
        assert.deepEqual(await changes(), []);
      });

      await step("a click goes on if the person has only looked, and one that was given up does not", async () => {
        await person.take();
        await assert.rejects(agent.click("#go", 300), /Time/);
        await assert.rejects(page.goto(`${shop.origin}/account`, { timeout: 300 }), /[Tt]imeout/);
        const script = await begin(page.evaluate(() => document.querySelector("#go").click()));
        const retry = await begin(agent.click("#go"));
        assert.equal(retry.outcome, undefined);
        await person.giveBack();
        assert.equal(await retry.ended, "done");
        assert.match(await script.ended, IN_CONTROL);
        assert.deepEqual([await changes(), page.url()], [["POST /add"], `${shop.origin}/cart`]);
      });

      await step("the person's clicks work, wherever in an agent's click they come", async () => {
        await page.evaluate("window.clicks = 0; search.onclick = () => clicks++");
        const rounds = 12;
        for (let round = 0; round < rounds; round++) {
          const clicking = page.click("#password").catch(() => {});
          await new Promise((resolve) => setTimeout(resolve, round * 6));
          await person.take();
          await person.click(60, 395);
          await person.giveBack();
          await clicking;
          await page.evaluate("1");
        }
        assert.equal(await page.evaluate("clicks"), rounds);
      });

      await step("the person's typing stays in their field", async () => {
        await person.take();
        await person.click(60, 315);
        await person.type("open ");
        const calls = [await begin(agent.fill("#search", "socks")), await begin(page.evaluate("search.focus()")), await begin(agent.newPage().then((tab) => tab.close()))];
        await person.type("sesame");
        assert.deepEqual(calls.map((call) => call.outcome), [undefined, undefined, undefined]);
        await person.giveBack();
        assert.match(await calls[0].ended, IN_CONTROL);
        assert.match(await calls[1].ended, IN_CONTROL);
        assert.equal(await calls[2].ended, "done");
        assert.deepEqual(await page.evaluate("[password.value, search.value]"), ["open sesame", ""]);
      });

      await step("a dialog that the person leaves open is dismissed, though the agent accepts all", async () => {
        const accepted = new Promise((resolve) => page.once("dialog", (dialog) => resolve(dialog.accept())));
        await person.take();
        person.click(60, 475).catch(() => {});
        await accepted;
        await person.giveBack();
        await page.waitForFunction("'confirmed' in window");
        assert.equal(await page.evaluate("confirmed"), false);
      });

      await step("after 20 seconds the agent is told why, and afterwards its page and the person's popup work", async () => {
        await person.take();
        const opened = new Promise((resolve) => page.once("popup", resolve));
        await person.click(60, 555);
        await person.click(60, 215);
        await person.reaches("/account");
        await new Promise((resolve) => setTimeout(resolve, 500));
        await assert.rejects(page.click("#go"), /a person has control/);
        await person.giveBack();
        assert.equal(await (await opened).title(), "Other");
        await page.click("#go");
        assert.deepEqual(await changes(), ["DELETE /delete"]);
      });
    });
  }
});
