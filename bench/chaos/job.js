// One job: it takes a lease, works in it until the work has succeeded, and lets the lease end.

import { setTimeout as sleep } from "node:timers/promises";
import { callLocally } from "../../e2e/support/api.js";
import { Cdp } from "../../e2e/support/cdp.js";
import { until } from "../../e2e/support/sandbox.js";
import { Misrouted } from "./work.js";

/**
 * @typedef {import("../../e2e/support/sandbox.js").Sandbox} Sandbox
 * @typedef {{ foreign: number, endless: number, finished: number, repeats: number, upsets: number }} Counts
 * @typedef {{ who: string, jar: string, hasOwner: boolean, mishap: "cut" | "stall" | null, mishapAfter: number,
 *   work: import("./work.js").Work, task: import("./work.js").Task }} Job
 */

/** This is longer than the daemon takes to give up on a Chrome that hangs. */
const NEVER = 45_000;
/** A stock client may wait for ever for an event from a page that has crashed, as it would without tabmux. */
const WORK_PATIENCE = 30_000;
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
  for (let attempt = 1; ; attempt++) {
    try {
      // No stock client gets past a tab that has crashed.
      if (attempt % 3 === 0) await endLease(box, job);
      const url = await takeLease(box, job, owner?.pid);
      await workOnce(url, { ...job, mishap: attempt === 1 ? job.mishap : null }, counts);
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
  const tooLong = new Promise((_, reject) => timers.push(setTimeout(reject, WORK_PATIENCE, new Error("the client hangs"))));
  const calls = trackCalls(cdp.socket);
  try {
    await Promise.race([job.work(cdp, job.task), tooLong]);
  } finally {
    await until("every call has ended", () => calls.size === 0, NEVER).catch(() => (counts.endless += calls.size));
    for (const timer of timers) clearTimeout(timer);
    cdp.socket.terminate();
    const named = [...JSON.stringify(cdp.heard).matchAll(/who=(job\d+)/g)];
    counts.foreign += named.filter(([, name]) => name !== job.who).length;
  }
}

/**
 * Gives the ids of the calls on this socket that have not ended, by a reply or with the socket.
 * @param {import("ws").WebSocket} socket
 */
function trackCalls(socket) {
  const calls = new Set();
  const send = socket.send.bind(socket);
  socket.send = (/** @type {any} */ data, /** @type {any[]} */ ...rest) => {
    if (socket.readyState === socket.OPEN) calls.add(String(JSON.parse(data).id));
    send(data, ...rest);
  };
  socket.on("message", (data) => calls.delete(/^{"id":(-?\d+)/.exec(String(data))?.[1]));
  socket.on("close", () => calls.clear());
  return calls;
}
