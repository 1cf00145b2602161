// One job: it takes a lease, works in it until the work has succeeded, and lets the lease end.

import { setTimeout as sleep } from "node:timers/promises";
import { callLocally } from "../../e2e/support/api.js";
import { Cdp } from "../../e2e/support/cdp.js";
import { countForeign } from "./tap.js";
import { Misrouted } from "./work.js";

/**
 * @typedef {import("../../e2e/support/sandbox.js").Sandbox} Sandbox
 * @typedef {{ foreign: number, endless: number, finished: number, repeats: number, upsets: number }} Counts
 * @typedef {{ who: string, jar: string, hasOwner: boolean, mishap: "cut" | "stall" | null, mishapAfter: number,
 *   work: import("./work.js").Work, task: import("./work.js").Task }} Job
 */

/** This is longer than the daemon takes to give up on a Chrome that hangs, and than a stock client waits for a page. */
const NEVER = 45_000;
/** A job is given up after this long. A Chrome that keeps dying is held back for 32 seconds at a time. */
const JOB_PATIENCE = 240_000;
const STALL = 2000;

/**
 * @param {Sandbox} box
 * @param {Job} job
 * @param {Counts} counts
 */
export async function runJob(box, job, counts) {
  const owner = job.hasOwner ? box.spawn("sleep", ["600"]) : null;
  const deadline = Date.now() + JOB_PATIENCE;
  for (let mishap = job.mishap; ; mishap = null) {
    try {
      const url = await takeLease(box, job, owner?.pid);
      await workOnce(url, { ...job, mishap }, counts);
      counts.finished++;
      break;
    } catch (error) {
      if (error instanceof Misrouted) counts.foreign++;
      if (Date.now() > deadline) {
        console.error(`${job.who} did not finish: ${error}`);
        break;
      }
      counts.repeats++;
      await sleep(250);
    }
  }
  if (owner) owner.kill("SIGKILL");
  else await endLease(box, job);
}

/**
 * The API is much quicker than the command, but only the command can name an owner or start a daemon.
 * @param {Sandbox} box
 * @param {Job} job
 * @param {number | undefined} owner
 * @returns {Promise<string>}
 */
async function takeLease(box, { who, jar }, owner) {
  if (owner) return (await box.up(who, `--${jar}`, "--owner", String(owner))).cdp_ws;
  const reply = await callLocally(box, "POST /api/v1/leases", { session: who, jar }).catch(() => null);
  if (reply?.status === 200) return reply.body.cdp_ws;
  return (await box.up(who, `--${jar}`)).cdp_ws;
}

/**
 * @param {Sandbox} box
 * @param {Job} job
 */
async function endLease(box, { who }) {
  const reply = await callLocally(box, "POST /api/v1/down", { session: who }).catch(() => null);
  if (reply?.status !== 200) await box.ok("down", "--session", who);
}

/**
 * @param {string} url
 * @param {Job} job
 * @param {Counts} counts
 */
async function workOnce(url, job, counts) {
  const cdp = await Cdp.connect({ defer() {} }, url);
  /** @type {NodeJS.Timeout[]} */
  const timers = [];
  if (job.mishap === "cut") timers.push(setTimeout(() => cdp.socket.terminate(), job.mishapAfter));
  if (job.mishap === "stall") {
    timers.push(setTimeout(() => cdp.socket.pause(), job.mishapAfter));
    timers.push(setTimeout(() => cdp.socket.resume(), job.mishapAfter + STALL));
  }
  const giveUp = () => {
    counts.endless++;
    cdp.socket.terminate();
  };
  timers.push(setTimeout(giveUp, NEVER));
  try {
    await job.work(cdp, job.task);
  } finally {
    for (const timer of timers) clearTimeout(timer);
    cdp.socket.terminate();
    counts.foreign += countForeign(JSON.stringify(cdp.heard), job.who);
  }
}
