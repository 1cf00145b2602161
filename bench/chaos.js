// Agents with stock clients take leases while clients, renderers, Chrome and the daemon are killed or stopped.
import { once } from "node:events";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { WebSocket, WebSocketServer } from "ws";
import { caller } from "../e2e/support/api.js";
import { Cdp } from "../e2e/support/cdp.js";
import { until } from "../e2e/support/sandbox.js";
import { Site } from "../e2e/support/site.js";
import { megabytes } from "./memory.js";

/** @typedef {import("../e2e/support/sandbox.js").Sandbox} Sandbox */

/** Longer than the daemon takes to give up on a Chrome that hangs. */
const NEVER = 45_000;

/** @param {number} seed */
const generator = (seed) => () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;

/** Stands between one stock client and its lease, and sees all that they say. */
class Tap {
  foreign = 0;
  /** @type {Set<string>} */
  calls = new Set();

  /**
   * @param {string} url
   * @param {string} who
   */
  async open(url, who) {
    const lease = (this.lease = new WebSocket(url, { perMessageDeflate: false }));
    await once(lease, "open");
    const server = (this.server = new WebSocketServer({ host: "127.0.0.1", port: 0 }));
    lease.on("error", () => {}).on("close", () => this.close());
    server.on("connection", (client) => {
      client.on("error", () => {}).on("message", (data) => {
        if (lease.readyState === WebSocket.OPEN) this.calls.add(String(JSON.parse(String(data)).id));
        lease.send(data, { binary: false }, () => {});
      });
      lease.on("message", (data) => {
        this.calls.delete(/^{"id":(-?\d+)/.exec(String(data))?.[1] ?? "");
        this.foreign += [...String(data).matchAll(/who=(job\d+)/g)].filter(([, name]) => name !== who).length;
        client.send(data, { binary: false }, () => {});
      });
    });
    await once(server, "listening");
    return `ws://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
  }

  close() {
    for (const socket of [this.lease, ...(this.server?.clients ?? [])]) socket?.terminate();
    this.server?.close();
    this.calls.clear();
  }
}

/** @type {((url: string, page: string, popup: boolean) => Promise<unknown>)[]} */
const CLIENTS = [
  async (url, address, popup) => {
    const [page] = (await chromium.connectOverCDP(url)).contexts()[0].pages();
    await page.goto(address);
    if (popup) await Promise.all([page.waitForEvent("popup"), page.click("#popup")]);
  },
  async (url, address, popup) => {
    const browser = await puppeteer.connect({ browserWSEndpoint: url });
    const [page] = await browser.pages();
    await page.goto(address);
    if (popup) await Promise.all([browser.waitForTarget((target) => target.url().includes("/popup")), page.click("#popup")]);
  },
];

/**
 * What the daemon holds with one idle lease and its spares.
 * @param {Sandbox} box
 */
async function atRest(box) {
  const visit = async (/** @type {string} */ session, /** @type {string} */ jar) => (await Cdp.connect(box, (await box.up(session, jar)).cdp_ws)).socket.close();
  await until("Chrome runs", () => visit("resident", "--private").then(() => true, () => sleep(1000)), 2 * NEVER);
  for (const jar of ["--shared", "--private"]) await visit("spares", jar).then(() => box.ok("down", "spares"));
  await sleep(5000);
  const { url, pid } = await box.json("status");
  const descriptors = fs.readdirSync(`/proc/${pid}/fd`).length;
  const { body } = await caller(url, (await box.ok("token")).trim())("GET /metrics", undefined, { connection: "close" });
  const tables = Object.fromEntries([...body.matchAll(/table="(\w+)"} (\d+)/g)].map(([, name, size]) => [name, Number(size)]));
  return { descriptors, tables };
}

/**
 * The daemon is killed only in the first half, so that the second shows whether it grows.
 * @param {Sandbox} box
 * @param {{ agents: number, leases: number, seed: number, pause: number }} plan `pause` is between two upsets
 */
export async function runChaos(box, { agents, leases, seed, pause }) {
  const [site, before] = [await Site.start(box), await atRest(box)];
  const counts = { foreign: 0, endless: 0, finished: 0, upsets: 0 };
  const rss = async () => megabytes((await box.json("status")).pid, "Rss");
  let [taken, earlyRss] = [0, 0];
  // Playwright's own promises reject when its connection is cut.
  const ignore = () => {};
  process.on("unhandledRejection", ignore);

  const job = async (/** @type {number} */ number) => {
    const [random, who, tap, owner] = [generator(seed + number * 7919), `job${number}`, new Tap(), box.spawn("sleep", ["600"])];
    const [, jar, client, popup, fate] = Array.from({ length: 5 }, random);
    const lease = await until("there is a lease", () => box.up(who, "--owner", `${owner.pid}`, jar < 0.3 ? "--private" : "--shared").catch(() => sleep(500, null)), 2 * NEVER);
    const work = tap.open(lease.cdp_ws, who).then((url) => CLIENTS[Number(client < 0.7)](url, site.url("page", who), popup < 0.15));
    const done = work.then(() => counts.finished++, ignore);
    if (fate < 0.1) await sleep(random() * 1500);
    if (fate < 0.05) tap.close();
    else if (fate < 0.1) await Promise.resolve(tap.lease?.pause()).then(() => sleep(2000)).then(() => tap.lease?.resume());
    await Promise.race([done, sleep(NEVER, null, { ref: false })]);
    await until("every call has ended", () => tap.calls.size === 0, NEVER).catch(() => (counts.endless += tap.calls.size));
    counts.foreign += tap.foreign;
    tap.close();
    if (fate > 0.5) await box.ok("down", who);
    owner.kill("SIGKILL");
  };

  const upset = async () => {
    for (const random = generator(seed); ; counts.upsets++) {
      await sleep(pause);
      if (taken >= leases) return;
      if (!earlyRss && taken > 0.6 * leases) earlyRss = await rss();
      const [kind, which, how] = [random(), random(), random()];
      const renderers = box.renderers();
      const victim = kind < 0.55 ? renderers[Math.floor(which * renderers.length)] : kind < 0.7 ? box.chromes()[0] : await box.json("status");
      const signal = (/** @type {string} */ name) => victim?.pid && Promise.try(() => process.kill(victim.pid, name)).catch(ignore);
      if (how < 0.6 && (kind < 0.7 || taken < leases / 2)) await signal("SIGKILL");
      else await Promise.resolve(signal("SIGSTOP")).then(() => sleep(1000)).then(() => signal("SIGCONT"));
    }
  };

  await Promise.all([upset(), ...Array.from({ length: agents }, async () => {
    while (taken < leases) await job(++taken);
  })]);
  process.off("unhandledRejection", ignore);
  await until("their leases have ended", async () => (await box.leases()).length === 1);
  const [lateRss, after] = [await rss(), await atRest(box)];
  const entries = Object.entries(after.tables).reduce((sum, [name, size]) => sum + Math.max(0, size - (before.tables[name] ?? 0)), 0);
  await box.ok("down", "--all");
  const left = { entries, descriptors: Math.max(0, after.descriptors - before.descriptors), processesAndFolders: box.leftovers().length };
  return { ...counts, left, earlyRss, lateRss };
}

/** @type {import("./rig.js").Benchmark} */
export async function chaos({ box }) {
  const { foreign, endless, finished, upsets, left, earlyRss, lateRss } = await runChaos(box, { agents: 20, leases: 2000, seed: Number(process.env.SEED ?? 1), pause: 4000 });
  const none = { unit: "", limit: 0 };
  return [
    { measure: `Chaos: jobs of 2,000 that finished, through ${upsets} upsets`, ours: finished, unit: "" },
    { measure: "Chaos: another lease's tabs or events seen", ours: foreign, ...none },
    { measure: "Chaos: calls that never ended", ours: endless, ...none },
    { measure: "Chaos: processes and folders left", ours: left.processesAndFolders, ...none },
    { measure: "Chaos: descriptors left", ours: left.descriptors, ...none },
    { measure: "Chaos: table entries left", ours: left.entries, ...none },
    { measure: "Chaos: the daemon's RSS at the end, against at 60%", ours: lateRss, theirs: earlyRss, unit: "MB", limit: 1.1 },
  ];
}
