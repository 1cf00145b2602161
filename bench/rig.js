// What the benchmarks share: the two sides, and the way to compare them.

import { execFileSync } from "node:child_process";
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

  /** From now on, the Chromes that Playwright starts have the sandbox's folder in their arguments. */
  keepProfilesInSandbox() {
    const { TMPDIR } = process.env;
    process.env.TMPDIR = this.box.env.TMPDIR;
    this.box.defer(() => (process.env.TMPDIR = TMPDIR ?? ""));
  }

  /** Every process of the sandbox's browsers and of tabmux. The shell's helpers do not name their profile. */
  processesOfBrowsers() {
    const lines = execFileSync("ps", ["-axww", "-o", "pid=,ppid=,command="], { encoding: "utf8" }).trim().split("\n");
    const all = lines.map((line) => /^\s*(\d+)\s+(\d+)\s+(.*)/.exec(line) ?? []).map(([, pid, parent, command]) => ({ pid: Number(pid), parent: Number(parent), command }));
    const tabmuxes = this.box.descendants().filter(({ command }) => command.startsWith(this.box.bin));
    const pids = new Set([...this.box.processes(), ...tabmuxes].map(({ pid }) => pid));
    for (const pid of pids) {
      for (const child of all.filter(({ parent }) => parent === pid)) pids.add(child.pid);
    }
    return all.filter(({ pid }) => pids.has(pid));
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
 * Times the steps by turns, with another going first in each round, and gives their medians in milliseconds. The first
 * rounds are not counted. If a step gives a function, that cleans up after it, untimed.
 * @param {Step[]} steps
 * @param {{ rounds: number, warmUps?: number, pause?: number, before?: Step }} plan
 */
export async function timeByTurns(steps, { rounds, warmUps = 2, pause = 0, before }) {
  const sides = steps.map((step) => ({ step, times: /** @type {number[]} */ ([]) }));
  for (let round = 0; round < warmUps + rounds; round++) {
    const first = round % sides.length;
    for (const { step, times } of [...sides.slice(first), ...sides.slice(0, first)]) {
      await before?.();
      if (pause) await sleep(pause);
      const start = performance.now();
      const cleanUp = await step();
      if (round >= warmUps) times.push(performance.now() - start);
      if (typeof cleanUp === "function") await cleanUp();
    }
  }
  return sides.map(({ times }) => median(times));
}

/**
 * Like `timeByTurns`, for two things.
 * @param {{ ours: Step, theirs: Step, rounds: number, pause?: number, before?: Step }} plan
 */
export async function compare(plan) {
  const [ours, theirs] = await timeByTurns([plan.ours, plan.theirs], plan);
  return { ours, theirs, unit: "ms" };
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
