// Agents take leases while clients, renderers, Chrome and the daemon are killed or stopped.

import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../e2e/support/sandbox.js";
import { Site } from "../e2e/support/site.js";
import { runJob } from "./chaos/job.js";
import { countRemains, holdingsAtRest } from "./chaos/remains.js";
import { withPlaywright, withPuppeteer } from "./chaos/work.js";
import { megabytes } from "./memory.js";

/**
 * @typedef {import("../e2e/support/sandbox.js").Sandbox} Sandbox
 * @typedef {object} Plan
 * @property {number} agents How many jobs run at once.
 * @property {number} leases
 * @property {number} seed
 * @property {number} pause The milliseconds between two upsets.
 * @property {import("./chaos/work.js").Work[]} [clients] Each job picks one of these.
 * @property {number} [ownedShare] The share of the leases that end by their owner's death.
 * @property {number} [jobTime] About how many milliseconds a job takes. A client's mishap comes within that time.
 */

/**
 * Gives seeded numbers from 0 to 1.
 * @param {number} seed
 */
function generator(seed) {
  const next = () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  };
  // The first number after a small seed is small too.
  next();
  return next;
}

/**
 * @param {Plan} plan
 * @param {Site} site
 * @param {number} number
 * @returns {import("./chaos/job.js").Job}
 */
function planJob({ seed, clients = [withPlaywright, withPuppeteer], ownedShare = 0.5, jobTime = 1500 }, site, number) {
  const random = generator(seed + number * 7919);
  const who = `job${number}`;
  const luck = random();
  /** @type {"cut" | "stall" | null} */
  let mishap = null;
  if (luck < 0.05) mishap = "cut";
  else if (luck < 0.1) mishap = "stall";
  return {
    who,
    mishap,
    mishapAfter: random() * jobTime,
    jar: random() < 0.3 ? "private" : "shared",
    hasOwner: random() < ownedShare,
    work: clients[Math.floor(random() * clients.length)],
    task: { address: site.url("page", who), opensMore: random() < 0.15 },
  };
}

/**
 * Kills a renderer, Chrome or the daemon, or stops it for a second. Gives whether there was one.
 * @param {Sandbox} box
 * @param {() => number} random
 * @param {boolean} mayKillDaemon
 */
async function upset(box, random, mayKillDaemon) {
  const kind = random();
  const which = random();
  let kills = random() < 0.6;
  let pid;
  if (kind < 0.55) {
    const renderers = box.renderers();
    pid = renderers[Math.floor(which * renderers.length)]?.pid;
  } else if (kind < 0.7) {
    pid = box.chromes()[0]?.pid;
  } else {
    pid = (await box.json("status")).pid;
    kills &&= mayKillDaemon;
  }
  if (!pid) return false;
  try {
    process.kill(pid, kills ? "SIGKILL" : "SIGSTOP");
    if (kills) return true;
    await sleep(1000);
    process.kill(pid, "SIGCONT");
    return true;
  } catch {
    // It has exited by itself.
    return false;
  }
}

/**
 * The daemon is killed only in the first half, so that the second shows whether it grows.
 * @param {Sandbox} box
 * @param {Plan} plan
 */
export async function runChaos(box, plan) {
  const site = await Site.start(box);
  const before = await holdingsAtRest(box);
  const counts = { foreign: 0, endless: 0, finished: 0, repeats: 0, upsets: 0 };
  const rss = async () => megabytes((await box.json("status")).pid, "Rss");
  let taken = 0;
  let earlyRss = 0;

  async function runUpsets() {
    const random = generator(plan.seed);
    for (;;) {
      await sleep(plan.pause);
      if (taken >= plan.leases) return;
      if (!earlyRss && taken > 0.6 * plan.leases) earlyRss = await rss();
      if (await upset(box, random, taken < plan.leases / 2)) counts.upsets++;
    }
  }
  async function runAgent() {
    while (taken < plan.leases) await runJob(box, planJob(plan, site, ++taken), counts);
  }

  // Playwright's own promises reject when its connection is cut.
  const ignore = () => {};
  process.on("unhandledRejection", ignore);
  await Promise.all([runUpsets(), ...Array.from({ length: plan.agents }, runAgent)]);
  await until("their leases have ended", async () => (await box.leases()).length === 1);
  const lateRss = await rss();
  const left = await countRemains(box, before);
  process.off("unhandledRejection", ignore);
  return { ...counts, left, earlyRss, lateRss };
}
