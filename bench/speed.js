// Time to a loaded page, and the cost of a call.

import { chromium } from "playwright-core";
import { Cdp } from "../e2e/support/cdp.js";
import { Sandbox } from "../e2e/support/sandbox.js";
import { compare, roundTrip } from "./rig.js";

/** @typedef {import("./rig.js").Benchmark} Benchmark */

/** Long enough for one side's cleaning up, and for a new spare, to stay out of the other side's time. */
const PAUSE = 1000;

/** @type {Benchmark} */
export async function up(rig) {
  const plain = await rig.plainChrome();
  await Cdp.connect(rig.box, (await rig.box.up("resident")).cdp_ws);
  const ours = async () => {
    const browser = await chromium.connectOverCDP((await rig.box.up("agent")).cdp_ws);
    await browser.contexts()[0].pages()[0].goto(rig.url);
    return () => browser.close().then(() => rig.box.ok("down", "agent"));
  };
  const theirs = async () => {
    const browser = await chromium.connectOverCDP(plain);
    const page = await browser.contexts()[0].newPage();
    await page.goto(rig.url);
    return () => page.close().then(() => browser.close());
  };
  return [{ measure: "`up`, connect and a loaded page", limit: 0.7, ...(await compare({ ours, theirs, rounds: 21, pause: PAUSE })) }];
}

/** @type {Benchmark} */
export async function calls(rig) {
  const pages = await Promise.all(
    [(await rig.box.up("agent")).cdp_ws, await rig.plainChrome()].map(async (url) => {
      const cdp = await Cdp.connect(rig.box, url);
      return { cdp, ...(await cdp.load((await cdp.targets())[0].targetId, rig.url)) };
    }),
  );
  /** @type {(expression: string, rounds: number) => ReturnType<typeof compare>} */
  const evaluating = (expression, rounds) => {
    const [ours, theirs] = pages.map((page) => roundTrip(page, expression));
    return compare({ ours, theirs, rounds });
  };
  return [
    { measure: "`Runtime.evaluate` round trip", limit: 1.15, ...(await evaluating("1 + 1", 10_001)) },
    { measure: "A 10 MB result", limit: 1.1, ...(await evaluating(`"x".repeat(1e7)`, 21)) },
  ];
}

/**
 * Connects clients that watch their lease as Playwright and Puppeteer do, and do nothing.
 * @param {Sandbox} box
 * @param {number} count
 */
export async function addIdleLeases(box, count) {
  for (let index = 0; index < count; index++) {
    const cdp = await Cdp.connect(box, (await box.up(`idle-${index}`)).cdp_ws);
    await cdp.send("Target.setDiscoverTargets", { discover: true, filter: [{}] });
    await cdp.send("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: true, flatten: true });
  }
}

/** @type {Benchmark} */
export async function crowd(rig) {
  const alone = new Sandbox();
  rig.box.defer(() => alone.close());
  const [ours, theirs] = await Promise.all(
    [rig.box, alone].map(async (box) => {
      const browser = await chromium.connectOverCDP((await box.up("agent")).cdp_ws);
      box.defer(() => browser.close());
      return async () => {
        const page = await browser.contexts()[0].newPage();
        await page.goto(rig.url);
        return () => page.close();
      };
    }),
  );
  await addIdleLeases(rig.box, 100);
  const times = await compare({ ours, theirs, rounds: 31, pause: PAUSE });
  return [{ measure: "A new tab beside 100 idle leases, against alone", limit: 1.15, ...times }];
}
