// What the benchmarks share: the two sides, and the way to compare them.

import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { OFFLINE_FLAGS, Sandbox, until } from "../e2e/support/sandbox.js";
import { Site } from "../e2e/support/site.js";

/**
 * @typedef {{ measure: string, ours: number, theirs?: number, unit: string, limit?: number }} Row
 *   `limit` is on the ratio, or with no `theirs` on `ours` itself.
 * @typedef {(rig: Rig) => Promise<Row[]>} Benchmark
 * @typedef {() => Promise<unknown>} Step
 */

export class Rig {
  box = new Sandbox();
  url = "";
  chrome = "";

  async start() {
    this.url = (await Site.start(this.box)).url("page", "bench");
    this.chrome = (await this.box.json("config")).chrome;
    return this;
  }

  /** @param {string} executablePath */
  launchOptions(executablePath) {
    return { executablePath, args: OFFLINE_FLAGS, env: this.box.env };
  }

  async standIn() {
    return (await this.box.ok("chrome-path")).trim();
  }

  /** A Chromium on a plain debug port, with the flags that tabmux gives its own. */
  async plainChrome() {
    const profile = this.box.folder("plain");
    const flags = ["--headless=new", "--window-size=1280,800", "--no-first-run", "--no-sandbox", "--password-store=basic"];
    flags.push("--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup", "--remote-debugging-port=0");
    const child = this.box.spawn(this.chrome, [...flags, ...OFFLINE_FLAGS, `--user-data-dir=${profile}`, "about:blank"]);
    this.box.defer(() => child.kill() && once(child, "exit"));
    const file = path.join(profile, "DevToolsActivePort");
    const lines = await until("Chromium listens", () => fs.existsSync(file) && fs.readFileSync(file, "utf8"));
    return `ws://127.0.0.1:${String(lines).replace("\n", "")}`;
  }
}

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * Times two things by turns, swapping which goes first, and gives their medians in milliseconds. The first two rounds
 * are not counted. If a step gives a function, that cleans up after it, untimed.
 * @param {{ ours: Step, theirs: Step, rounds: number, pause?: number, before?: Step }} plan
 */
export async function compare({ ours, theirs, rounds, pause = 0, before }) {
  const sides = [ours, theirs].map((step) => ({ step, times: /** @type {number[]} */ ([]) }));
  for (let round = -2; round < rounds; round++) {
    for (const { step, times } of round % 2 ? sides : sides.toReversed()) {
      await before?.();
      if (pause) await sleep(pause);
      const start = performance.now();
      const cleanUp = await step();
      if (round >= 0) times.push(performance.now() - start);
      if (typeof cleanUp === "function") await cleanUp();
    }
  }
  return { ours: median(sides[0].times), theirs: median(sides[1].times), unit: "ms" };
}

/**
 * @param {{ cdp: import("../e2e/support/cdp.js").Cdp, session: string }} page
 * @returns {Step}
 */
export const roundTrip = ({ cdp, session }, expression = "1 + 1") => async () => {
  await cdp.send("Runtime.evaluate", { expression, returnByValue: true }, session);
  cdp.heard.length = 0;
};

/** Chrome and the daemon go on working after they have answered, so a neighbour goes on calling for this long. */
export const AFTERMATH = 1500;

/**
 * Gives a neighbour's longest call, in milliseconds, while `step` runs and just after.
 * @param {{ cdp: import("../e2e/support/cdp.js").Cdp, session: string }} neighbour
 * @param {Step} step
 */
export async function longestCallDuring(neighbour, step) {
  const call = roundTrip(neighbour);
  const running = { done: false };
  async function callUntilDone() {
    let longest = 0;
    while (!running.done) {
      const start = performance.now();
      await call();
      longest = Math.max(longest, performance.now() - start);
      await sleep(5);
    }
    return longest;
  }
  const stepping = step().then(() => sleep(AFTERMATH));
  const [longest] = await Promise.all([callUntilDone(), stepping.finally(() => (running.done = true))]);
  return longest;
}
