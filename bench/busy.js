// Busy workloads under `tabmux run`, against Playwright's own headless shell, its `launchServer`, and its full Chromium.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { HEADLESS_SHELL, PLAYWRIGHTS_SHELL, placeBrowser, realChromium } from "../e2e/support/browsers.js";
import { enterRun } from "../e2e/support/run.js";
import { OFFLINE_FLAGS } from "../e2e/support/sandbox.js";
import { megabytes } from "./memory.js";
import { Rig, median, timeByTurns } from "./rig.js";

/**
 * @typedef {import("playwright-core").Browser} Browser
 * @typedef {() => Promise<Browser>} Open
 * @typedef {import("./rig.js").Benchmark} Benchmark
 */

/** Long enough for one side's cleaning up, and for new spares, to stay out of the next side's time. */
const PAUSE = 1500;
const AGENTS = 8;

/**
 * Gives the ways to a browser. Through tabmux, it is the executable that Playwright finds under `run`.
 * @param {Rig} rig
 * @param {string[]} [flags] for `tabmux run`
 */
async function waysToBrowser(rig, flags = []) {
  const shell = placeBrowser(rig.box, PLAYWRIGHTS_SHELL, HEADLESS_SHELL);
  const run = await enterRun(rig.box, flags, {});
  const standIn = run.env.PLAYWRIGHT_BROWSERS_PATH + PLAYWRIGHTS_SHELL.replace(".cache/ms-playwright", "");
  const full = await realChromium(rig.box);
  return {
    run,
    ours: () => chromium.launch({ executablePath: standIn, args: OFFLINE_FLAGS, env: run.env }),
    shell: () => chromium.launch(rig.launchOptions(shell)),
    full: () => chromium.launch(rig.launchOptions(full)),
  };
}

/**
 * Playwright's server, in a process of its own as it is used.
 * @param {Rig} rig
 * @returns {Promise<Open>}
 */
async function startServer({ box }) {
  const options = JSON.stringify({ executablePath: HEADLESS_SHELL, args: OFFLINE_FLAGS });
  const script = `const server = await (await import("${import.meta.resolve("playwright-core")}")).chromium.launchServer(${options});
    console.log(server.wsEndpoint()); process.stdin.resume().on("end", () => server.close());`;
  const child = box.spawn(process.execPath, ["--input-type=module", "-e", script]);
  box.defer(() => child.stdin.end() && child.done);
  const url = String(await once(child.stdout, "data")).trim();
  return () => chromium.connect(url);
}

/**
 * @param {Open} open
 * @param {string} url
 */
async function firstPage(open, url) {
  const browser = await open();
  const page = await browser.newPage();
  await page.goto(url);
  return { browser, page };
}

/**
 * @param {Open} open
 * @param {string} url
 */
async function job(open, url) {
  const { browser, page } = await firstPage(open, url);
  await page.click("#button");
  await browser.close();
}

/**
 * Each has its targets against the shell and against the server. What it gives cleans up after it, untimed.
 * @type {{ measure: string, limits: [number, number], rounds: number, work: (open: Open, url: string) => Promise<unknown> }[]}
 */
const WORKLOADS = [
  {
    measure: "First page",
    limits: [0.3, 0.8],
    rounds: 11,
    async work(open, url) {
      const { browser } = await firstPage(open, url);
      return () => browser.close();
    },
  },
  {
    measure: "10 jobs back to back",
    limits: [0.6, 1],
    rounds: 5,
    async work(open, url) {
      for (let count = 0; count < 10; count++) await job(open, url);
    },
  },
  {
    measure: "8 jobs at once",
    limits: [0.5, 1],
    rounds: 5,
    work: (open, url) => Promise.all(Array.from({ length: AGENTS }, () => job(open, url))),
  },
  {
    measure: "A suite of 20 tests",
    limits: [0.95, 0.9],
    rounds: 5,
    async work(open, url) {
      const browser = await open();
      for (let count = 0; count < 20; count++) {
        const context = await browser.newContext();
        const page = await context.newPage();
        await page.goto(url);
        await page.fill("#text", "hello");
        await page.click("#button");
        await context.close();
      }
      await browser.close();
    },
  },
  {
    measure: "40 clicks and 10 screenshots",
    limits: [1.02, 1],
    rounds: 5,
    async work(open, url) {
      const { browser, page } = await firstPage(open, url);
      for (let count = 1; count <= 40; count++) {
        await page.click("#button");
        if (count % 4 === 0) await page.screenshot();
      }
      await browser.close();
    },
  },
];

/** @type {Benchmark} */
export async function busy(rig) {
  const { ours, shell, full } = await waysToBrowser(rig);
  const sides = [ours, shell, await startServer(rig), full];
  /** @type {import("./rig.js").Row[]} */
  const rows = [];
  for (const { measure, limits, rounds, work } of WORKLOADS) {
    const steps = sides.map((open) => () => work(open, rig.url));
    const [time, ...theirs] = await timeByTurns(steps, { rounds, warmUps: 1, pause: PAUSE });
    for (const [index, other] of ["the shell", "`launchServer`", "a full Chromium"].entries()) {
      rows.push({ measure: `${measure}, against ${other}`, ours: time, theirs: theirs[index], unit: "ms", limit: limits[index] });
    }
  }
  return rows;
}

/**
 * The same workloads with no history, with the usual one, and with `--record`. Each has a daemon of its own.
 * @type {Benchmark}
 */
export async function history(rig) {
  const [bare, recording] = [await new Rig().start(), await new Rig().start()];
  rig.box.defer(() => Promise.all([bare.box.close(), recording.box.close()]));
  bare.box.configure({ ...bare.box.config, history_days: 0 });
  await bare.box.ok("stop");
  const sides = [await waysToBrowser(bare), await waysToBrowser(rig), await waysToBrowser(recording, ["--record"])];
  /** @type {import("./rig.js").Row[]} */
  const rows = [];
  // A difference of 3% shows in a short workload only over many rounds.
  const roundsOf = [51, 11, 41, 11, 11];
  for (const [index, { measure, work }] of WORKLOADS.entries()) {
    const steps = sides.map(({ ours }) => () => work(ours, rig.url));
    const [theirs, kept, recorded] = await timeByTurns(steps, { rounds: roundsOf[index], warmUps: 1, pause: PAUSE / 2 });
    rows.push({ measure: `${measure}, with history, against none`, ours: kept, theirs, unit: "ms", limit: 1.03 });
    rows.push({ measure: `${measure}, with \`--record\`, against no history`, ours: recorded, theirs, unit: "ms", limit: 1.15 });
  }
  return rows;
}

/** @type {Benchmark} */
export async function busyCold(rig) {
  const { ours, shell } = await waysToBrowser(rig);
  const steps = [ours, shell].map((open) => () => WORKLOADS[0].work(open, rig.url));
  const [time, theirs] = await timeByTurns(steps, { rounds: 15, pause: PAUSE / 3, before: () => rig.box.ok("stop") });
  return [{ measure: "First page with no daemon, against the shell", ours: time, theirs, unit: "ms", limit: 1.15 }];
}

/** @type {Benchmark} */
export async function busyMemory(rig) {
  const { box } = rig;
  rig.keepProfilesInSandbox();
  const { ours, shell, full } = await waysToBrowser(rig);
  /** @param {Open} open */
  async function weigh(open) {
    const opened = await Promise.all(Array.from({ length: AGENTS }, () => firstPage(open, rig.url)));
    await sleep(2 * PAUSE);
    const own = rig.processesOfBrowsers().filter(({ command }) => open === ours || !command.includes(box.bin));
    const total = own.reduce((sum, { pid }) => sum + megabytes(pid, "Pss"), 0);
    await Promise.all(opened.map(({ browser }) => browser.close()));
    await box.ok("gc");
    return total;
  }
  /** @type {number[][]} */
  const rounds = [];
  while (rounds.length < 3) rounds.push([await weigh(ours), await weigh(shell), await weigh(full)]);
  const [size, shells, fulls] = [0, 1, 2].map((column) => median(rounds.map((round) => round[column])));
  return [
    { measure: "PSS of 8 agents, against the shell", ours: size, theirs: shells, unit: "MB", limit: 0.55 },
    { measure: "PSS of 8 agents, against a full Chromium", ours: size, theirs: fulls, unit: "MB" },
  ];
}
