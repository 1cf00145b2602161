// Runs the same seeded scenarios on plain Chromium and through tabmux, and compares what they saw.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Cdp } from "../support/cdp.js";
import { enterRun } from "../support/run.js";
import { OFFLINE_FLAGS, IS_OFFLINE, sandbox, until } from "../support/sandbox.js";
import { certificate } from "../support/web.js";
import * as forPlaywright from "./playwright.js";
import * as forPuppeteer from "./puppeteer.js";
import { Web } from "./web.js";

/**
 * @typedef {import("../support/sandbox.js").Sandbox} Sandbox
 * @typedef {{ web: Web, secure: Web, hasNeighbour: boolean, isInSharedJar: boolean, note: (key: string, ...values: unknown[]) => void,
 *   attempt: (key: string, step: () => Promise<unknown>) => Promise<void>, pick: <T>(choices: T[]) => T }} Tools
 *   What a scenario works with. One that gives "differs" is left out of the comparison on that side, for a reason that
 *   `docs/sharing.md` has.
 * @typedef {{ launch: { executablePath: string, env: Record<string, string | undefined> } } | { url: string }} Way
 * @typedef {Record<string, Record<string, unknown[]> | "differs">} Notes
 * @typedef {{ flags: string[], isBusy?: boolean }} Side
 */

const LONGEST_STEP = 30_000;
const FLAGS = IS_OFFLINE ? [] : OFFLINE_FLAGS;

/** @type {Record<string, Side>} */
export const SIDES = {
  alone: { flags: [] },
  "beside a busy neighbour": { flags: [], isBusy: true },
  private: { flags: ["--private"] },
  fenced: { flags: ["--only", "127.0.0.1,localhost"] },
  "fenced, beside a busy neighbour": { flags: ["--only", "127.0.0.1,localhost"], isBusy: true },
  "fenced, in a Chrome of its own": { flags: ["--own", "--only", "127.0.0.1,localhost"] },
};

/**
 * Picks by a seeded sequence.
 * @param {number} seed
 * @returns {Tools["pick"]}
 */
function picker(seed) {
  let state = seed * 7919 + 1;
  return (choices) => {
    state = (state * 48271) % 2147483647;
    return choices[state % choices.length];
  };
}

/** @param {unknown} error */
const firstLine = (error) => String(error).split("\n")[0];

/**
 * Runs one scenario, and gives its notes.
 * @param {(tools: Tools) => Promise<unknown>} scenario
 * @param {{ web: Web, secure: Web, hasNeighbour: boolean, isInSharedJar: boolean, seed: number }} setting
 */
async function takeNotes(scenario, { seed, ...setting }) {
  /** @type {Record<string, unknown[]>} */
  const notes = {};
  /** @type {Tools["note"]} */
  const note = (key, ...values) => void (notes[key] ??= []).push(values.length === 1 ? values[0] : values);
  /** @type {Tools["attempt"]} */
  const attempt = async (key, step) => note(key, await step().catch(firstLine));
  const running = scenario({ ...setting, note, attempt, pick: picker(seed) });
  const hanging = sleep(2 * LONGEST_STEP, null, { ref: false }).then(() => Promise.reject(new Error("it hangs")));
  const outcome = await Promise.race([running, hanging]).catch((error) => note("failure", firstLine(error)));
  return outcome === "differs" ? outcome : structuredClone(notes);
}

/** @typedef {(way: Way, setting: Parameters<typeof takeNotes>[1]) => Promise<Notes>} Client */

/** @type {Record<string, Client>} */
const CLIENTS = {
  /** A launcher works in contexts of its own making, and a client that connects in the jar that it finds. */
  async Playwright(way, setting) {
    const isLaunched = "launch" in way;
    const launched = isLaunched ? await chromium.launch({ ...way.launch, args: FLAGS }) : null;
    /** @type {Notes} */
    const all = {};
    for (const [name, scenario] of Object.entries(forPlaywright.SCENARIOS)) {
      // Another connection takes the scenario's routes, scripts and listeners away with it.
      const own = launched ?? (await chromium.connectOverCDP("url" in way ? way.url : ""));
      const context = isLaunched ? await own.newContext() : own.contexts()[0];
      const before = context.pages();
      context.setDefaultTimeout(LONGEST_STEP);
      const stage = { context, page: await context.newPage(), isLaunched, newContext: own.newContext.bind(own) };
      all[name] = await takeNotes((tools) => scenario({ ...tools, ...stage }), setting);
      if (isLaunched) {
        await Promise.all(own.contexts().map((made) => made.close()));
      } else {
        await Promise.all(context.pages().map((page) => before.includes(page) || page.close()));
        await own.close();
      }
    }
    await launched?.close();
    return all;
  },

  async Puppeteer(way, setting) {
    const isLaunched = "launch" in way;
    const protocolTimeout = LONGEST_STEP;
    const headless = isLaunched && way.launch.env.WANTS_SHELL ? "shell" : true;
    const browser = await (isLaunched
      ? puppeteer.launch({ ...way.launch, args: FLAGS, headless, protocolTimeout })
      : puppeteer.connect({ browserWSEndpoint: way.url, protocolTimeout }));
    const context = browser.defaultBrowserContext();
    const before = await context.pages();
    /** @type {Notes} */
    const all = {};
    for (const [name, scenario] of Object.entries(forPuppeteer.SCENARIOS)) {
      const stage = { browser, context, page: await context.newPage(), isLaunched };
      all[name] = await takeNotes((tools) => scenario({ ...tools, ...stage }), setting);
      context.removeAllListeners();
      await Promise.all((await context.pages()).map((page) => before.includes(page) || page.close()));
    }
    await (isLaunched ? browser.close() : browser.disconnect());
    return all;
  },
};

/**
 * A Chromium on a plain debug port, with the flags of tabmux's own that a page can notice.
 * @param {Sandbox} box
 * @param {string} chrome
 */
async function startPlain(box, chrome) {
  const profile = fs.mkdtempSync(path.join(box.dir, "plain-"));
  const flags = ["--headless=new", "--window-size=1280,800", "--no-first-run", "--disable-popup-blocking", "--disable-back-forward-cache"];
  box.spawn(chrome, [...flags, ...FLAGS, "--password-store=basic", "--remote-debugging-port=0", `--user-data-dir=${profile}`, "about:blank"]);
  const file = path.join(profile, "DevToolsActivePort");
  const lines = await until("Chromium listens", () => fs.existsSync(file) && fs.readFileSync(file, "utf8"));
  const url = `ws://127.0.0.1:${String(lines).replace("\n", "")}`;
  return { url, end: async () => (await Cdp.connect(box, url)).attempt("Browser.close") };
}

/**
 * Keeps loading pages and opening popups in the same browser, until the function that it gives is called.
 * @param {Sandbox} box
 * @param {string} client
 * @param {Way} way
 */
async function startNeighbour(box, client, way) {
  const web = await Web.start(box);
  const url = web.at("/neighbour", `<iframe src=${web.elsewhere("/neighbour/frame")}></iframe><script>new Worker("data:text/javascript,")</script>`);
  let browser;
  if ("url" in way) {
    browser = await puppeteer.connect({ browserWSEndpoint: (await box.up("neighbour")).cdp_ws });
  } else if (client === "Playwright") {
    browser = await chromium.launch({ ...way.launch, args: FLAGS });
  } else {
    browser = await puppeteer.launch({ ...way.launch, args: FLAGS, headless: way.launch.env.WANTS_SHELL ? "shell" : true });
  }
  const state = { isBusy: true };
  const work = async () => {
    while (state.isBusy) {
      const page = await browser.newPage();
      await page.goto(url);
      await sleep(300);
      await page.close();
    }
    await browser.close();
  };
  const working = work();
  return () => {
    state.isBusy = false;
    return working;
  };
}

/**
 * Compares one client's scenarios on plain Chromium with those on each of these sides, in a subtest for each.
 * @param {import("node:test").TestContext} t
 * @param {{ client: string, how: "launch" | "connect", browser: string, sides: string[], seed: number }} plan
 */
export async function compare(t, { client, how, browser, sides, seed }) {
  const box = sandbox(t, { chrome: browser });
  const { chrome } = await box.json("config");
  const { key, cert } = await certificate(box);
  const sites = { web: await Web.start(box), secure: await Web.start(box, { key: fs.readFileSync(key), cert: fs.readFileSync(cert) }) };
  const variables = { CHROME_BIN: chrome, WANTS_SHELL: chrome.includes("shell") ? "1" : "" };

  const plain = how === "connect" ? await startPlain(box, chrome) : null;
  const plainWay = plain ?? { launch: { executablePath: chrome, env: { ...box.env, ...variables } } };
  const expected = await CLIENTS[client](plainWay, { ...sites, isInSharedJar: false, hasNeighbour: false, seed });
  await plain?.end();
  for (const [name, notes] of Object.entries(expected)) {
    assert.ok(notes === "differs" || !notes.failure, `without tabmux, "${name}" fails: ${JSON.stringify(notes)}`);
  }

  for (const name of sides) {
    const { flags, isBusy } = SIDES[name];
    const run = await enterRun(box, flags, variables);
    const way = how === "connect" ? { url: run.env.TABMUX_CDP } : { launch: { executablePath: run.env.CHROME_BIN, env: run.env } };
    const stopNeighbour = isBusy ? await startNeighbour(box, client, way) : null;
    const seen = await CLIENTS[client](way, { ...sites, isInSharedJar: how === "connect" && flags.length === 0, hasNeighbour: Boolean(isBusy), seed });
    if (isBusy) assert.equal((await box.browsers()).filter(({ pid }) => pid).length, 1, "the neighbour is in another browser");
    await stopNeighbour?.();
    await run.end();
    await box.ok("down", "--all");
    for (const [scenario, notes] of Object.entries(seen)) {
      if (notes !== "differs") await t.test(`${name}: ${scenario}`, () => assert.deepEqual(notes, expected[scenario]));
    }
  }
}
