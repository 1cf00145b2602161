// The memory of the browsers, and of the daemon.

import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { Cdp } from "../e2e/support/cdp.js";
import { median } from "./rig.js";
import { addIdleLeases } from "./speed.js";

/** @typedef {import("./rig.js").Benchmark} Benchmark */

const AGENTS = Array.from({ length: 8 }, (_, index) => `agent-${index}`);
const SETTLE = 3000;

/**
 * A figure of a process's, in MB.
 * @param {number} pid
 * @param {"Pss" | "Rss"} field
 */
export function megabytes(pid, field) {
  const [, kilobytes] = new RegExp(`^${field}: +(\\d+)`, "m").exec(fs.readFileSync(`/proc/${pid}/smaps_rollup`, "utf8")) ?? [];
  return (Number(kilobytes) * 1024) / 1e6;
}

/** @type {Benchmark} */
export async function memory(rig) {
  const { box } = rig;
  rig.keepProfilesInSandbox();
  /** @param {(name: string) => Promise<import("playwright-core").Page>} open */
  const weigh = async (open) => {
    const pages = [];
    for (const name of AGENTS) pages.push(await open(name));
    for (const page of pages) await page.goto(rig.url);
    await sleep(SETTLE);
    const pids = [...box.processes().map(({ pid }) => pid), (await box.json("status")).pid].filter(Boolean);
    const total = pids.reduce((sum, pid) => sum + megabytes(pid, "Pss"), 0);
    await Promise.all(pages.map((page) => page.context().browser()?.close()));
    await box.ok("stop");
    return total;
  };
  /** @param {string} jar */
  const leased = (jar) =>
    weigh(async (name) => (await chromium.connectOverCDP((await box.up(name, jar)).cdp_ws)).contexts()[0].pages()[0]);

  /** @type {number[][]} */
  const rounds = [];
  while (rounds.length < 3) {
    const own = await weigh(async () => (await chromium.launch(rig.launchOptions(rig.chrome))).newPage());
    rounds.push([own, await leased("--shared"), await leased("--private")]);
  }
  const [theirs, shared, apart] = [0, 1, 2].map((column) => median(rounds.map((round) => round[column])));
  return [
    { measure: "PSS of 8 agents, shared jar", ours: shared, theirs, unit: "MB", limit: 0.35 },
    { measure: "PSS of 8 agents, private jars", ours: apart, theirs, unit: "MB", limit: 0.45 },
  ];
}

/** @type {Benchmark} */
export async function daemon({ box, url }) {
  const cdp = await Cdp.connect(box, (await box.up("agent")).cdp_ws);
  const { session } = await cdp.open(url);
  const { pid } = await box.json("status");
  /** @type {(when: string, limit: number) => import("./rig.js").Row} */
  const row = (when, limit) => ({ measure: `The daemon's RSS ${when}`, ours: megabytes(pid, "Rss"), unit: "MB", limit });

  const one = row("with one lease", 15);
  await addIdleLeases(box, 99);
  const hundred = row("with 100 leases", 30);
  await cdp.evaluate(session, `"x".repeat(5e7)`);
  await cdp.evaluate(session, "1");
  return [one, hundred, row("after a 50 MB result as well", 30)];
}

/** @type {Benchmark} */
export async function scale({ box, url }) {
  const weigh = async () => [...box.processes(), await box.json("status")].reduce((sum, { pid }) => sum + megabytes(pid, "Pss"), 0);
  /** The median time to a loaded page, and the memory that each added, for twenty more leases. */
  const twenty = async (/** @type {number} */ first) => {
    const [before, times] = [await sleep(SETTLE).then(weigh), /** @type {number[]} */ ([])];
    for (let index = first; index < first + 20; index++) {
      await sleep(500);
      const start = performance.now();
      await add(index);
      times.push(performance.now() - start);
    }
    return { time: median(times), size: ((await sleep(SETTLE).then(weigh)) - before) / 20 };
  };
  const add = async (/** @type {number} */ index) => {
    const cdp = await Cdp.connect(box, (await box.up(`agent-${index}`)).cdp_ws);
    await cdp.send("Target.setDiscoverTargets", { discover: true });
    await cdp.load((await cdp.targets())[0].targetId, url);
  };
  await add(0);
  const few = await twenty(1);
  for (let index = 21; index <= 180; index++) await add(index);
  const many = await twenty(181);
  return [
    { measure: "Time per lease up to 200, against up to 20", ours: many.time, theirs: few.time, unit: "ms", limit: 1.25 },
    { measure: "PSS per lease up to 200, against up to 20", ours: many.size, theirs: few.size, unit: "MB", limit: 1.25 },
  ];
}
