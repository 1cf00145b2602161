// The cost of a lease with a login, from each kind of source, and how that grows with the profile.

import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { Cdp } from "../e2e/support/cdp.js";
import { everydayDir, startEveryday } from "../e2e/support/everyday.js";
import { OFFLINE_FLAGS, Sandbox } from "../e2e/support/sandbox.js";
import { compare, timeByTurns } from "./rig.js";

/** A usual profile has so many other sites, each with 25 cookies, 40 KB of localStorage and a database. */
const USUAL_SITES = 100;

/**
 * Runs in a page. The text does not compress.
 * @param {number} items of a kilobyte each
 * @param {number} records
 */
async function store(items, records) {
  const noise = () => btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(750))));
  for (let index = 0; index < items; index++) localStorage.setItem(`item${index}`, noise());
  if (records === 0) return;
  const opening = indexedDB.open("app");
  opening.onupgradeneeded = () => {
    const objects = opening.result.createObjectStore("objects");
    for (let index = 0; index < records; index++) objects.put({ at: new Date(), text: noise() }, index);
  };
  await new Promise((done) => (opening.onsuccess = done));
}

/**
 * Has Chromium write a profile. `cookies.test` has cookies alone, `local.test` localStorage too, and `indexed.test` and
 * the app have IndexedDB as well.
 * @param {Sandbox} box
 * @param {number} otherSites
 * @param {string} app
 */
async function writeProfile(box, otherSites, app) {
  const browser = await startEveryday(box, ["--headless=new", ...OFFLINE_FLAGS]);
  const [page] = await browser.pages();
  await page.setRequestInterception(true);
  page.on("request", (request) => request.respond({ contentType: "text/html", body: "" }));
  /** @type {[string, number, number][]} */
  const visits = [["https://local.test", 20, 0], ["https://indexed.test", 20, 20], [app, 20, 20]];
  // Subdomains of one site share a process, and so load quickly.
  for (let index = 0; index < otherSites; index++) visits.push([`https://s${index}.other.test`, 40, 5]);
  for (const [url, items, records] of visits) {
    await page.goto(url);
    await page.evaluate(store, items, records);
  }
  const domains = ["cookies.test", "local.test", "indexed.test", new URL(app).hostname, "other.test"];
  const cookie = { value: "x".repeat(60), path: "/", expires: Date.now() / 1000 + 86_400 };
  const cookies = domains.flatMap((domain) => Array.from({ length: 25 }, (_, index) => ({ ...cookie, name: `c${index}`, domain })));
  await (await browser.target().createCDPSession()).send("Storage.setCookies", { cookies });
  // No person writes so much at once. Chrome takes a moment to merge it.
  await sleep(8000);
  await browser.close();

  // Chrome keeps only about 3,300 cookies, so the other sites' are copies of rows that it wrote.
  const jar = new DatabaseSync(fs.globSync(`${everydayDir(box)}/Default/**/Cookies`)[0]);
  jar.exec("BEGIN; CREATE TEMP TABLE more AS SELECT * FROM cookies WHERE host_key = 'other.test'");
  for (let index = 0; index < otherSites; index++) jar.exec(`UPDATE more SET host_key = 's${index}.other.test'; INSERT INTO cookies SELECT * FROM more`);
  jar.exec("COMMIT");
  jar.close();
}

/**
 * The whole `up` process. The lease is ended afterwards, untimed.
 * @param {Sandbox} box
 * @param {string[]} flags
 * @returns {import("./rig.js").Step}
 */
const taking = (box, ...flags) => async () => {
  await box.up("agent", ...flags);
  return () => box.ok("down", "--session", "agent");
};

/**
 * Like `taking`, until a client has its first tab.
 * @param {Sandbox} box
 * @param {string[]} flags
 * @returns {import("./rig.js").Step}
 */
const connecting = (box, ...flags) => async () => {
  await (await Cdp.connect(box, (await box.up("agent", ...flags)).cdp_ws)).targets();
  return () => box.ok("down", "--session", "agent");
};

/**
 * Makes the profile's storage look changed, so that the daemon must read it again.
 * @param {Sandbox} box
 */
function touchStorage(box) {
  for (const folder of ["Local Storage/leveldb", "IndexedDB/https_indexed.test_0.indexeddb.leveldb"]) {
    fs.utimesSync(path.join(everydayDir(box), "Default", folder, "CURRENT"), new Date(), new Date());
  }
}

/**
 * A sandbox with a Chrome that keeps running.
 * @param {import("./rig.js").Rig} rig
 * @param {string} bin
 */
async function secondBox(rig, bin) {
  const box = new Sandbox();
  box.bin = bin;
  rig.box.defer(() => box.close());
  await box.up("keeps-chrome-running");
  return box;
}

/**
 * The most memory that the daemon has had, in MB.
 * @param {Sandbox} box
 */
async function peakMemory(box) {
  const status = fs.readFileSync(`/proc/${(await box.json("status")).pid}/status`, "utf8");
  return Number(/VmHWM:\s+(\d+)/.exec(status)?.[1]) / 1024;
}

/** @type {import("./rig.js").Benchmark} */
export async function sources(rig) {
  const { box } = rig;
  const app = new URL(rig.url);
  await writeProfile(box, USUAL_SITES, app.origin);
  await box.up("keeps-chrome-running");
  const released = await secondBox(rig, String(process.env.RELEASED_BIN));
  released.configure({ main_chrome_dir: everydayDir(box) });

  const state = path.join(box.dir, "state.json");
  const browser = await chromium.connectOverCDP((await box.up("saver", "--sites", app.host)).cdp_ws);
  await browser.contexts()[0].pages()[0].goto(rig.url);
  await browser.contexts()[0].storageState({ path: state });
  await browser.close();
  await box.ok("logins", "save", "app", "--session", "saver");
  await box.ok("down", "--session", "saver");

  const plan = { rounds: 15, pause: 500 };
  const changed = { ...plan, before: async () => touchStorage(box) };
  const [cookies, local, indexed] = ["cookies", "local", "indexed"].map((name) => taking(box, "--sites", `${name}.test`));
  const saved = ["--from", "saved:app"];
  const [old, plain, withCookies, fromSaved, fromFile, withLocal, withIndexed] = await timeByTurns(
    [taking(released, "--sites", "cookies.test"), taking(box, "--private"), cookies, taking(box, ...saved), taking(box, "--sites", app.host, "--from", state), local, indexed],
    plan,
  );
  const [oldAgain, cookiesAnew, localAnew, indexedAnew] = await timeByTurns([taking(released, "--sites", "cookies.test"), cookies, local, indexed], { ...changed, rounds: 9 });
  const row = (/** @type {string} */ measure, /** @type {number} */ ours, /** @type {number} */ theirs, /** @type {number} */ limit) => ({ measure, ours, theirs, limit, unit: "ms" });
  return [
    row("`up --sites`, cookies alone, against 0c3ffa0", withCookies, old, 1.1),
    row("The same, when the profile's storage has changed", cookiesAnew, oldAgain, 1.1),
    row("`up --from saved:`, against `up --private`", fromSaved, plain, 1.5),
    row("`up --from FILE`, against `up --private`", fromFile, plain, 1.5),
    { measure: "`up --from saved:` and a client's first tab, against the same with `--private`", ...(await compare({ ours: connecting(box, ...saved), theirs: connecting(box, "--private"), ...plan, rounds: 9 })) },
    row("A site with localStorage, against cookies alone", withLocal, withCookies, 3),
    row("The same, when the profile's storage has changed", localAnew, cookiesAnew, 3),
    row("A site with IndexedDB too, against cookies alone", withIndexed, withCookies, 3),
    row("The same, when the site's database has changed", indexedAnew, cookiesAnew, 3),
    await fiveAgents(rig, state),
    await withNothingRunning(box),
  ];
}

/** @param {Sandbox} box */
async function withNothingRunning(box) {
  const [ours, theirs] = ["indexed", "cookies"].map((name) => taking(box, "--sites", `${name}.test`));
  const timed = await compare({ ours, theirs, before: () => box.ok("stop"), rounds: 7, pause: 500 });
  return { measure: "A site with IndexedDB against cookies alone, with no daemon and no Chrome", limit: 3, ...timed };
}

/**
 * @param {import("./rig.js").Rig} rig
 * @param {string} state
 */
async function fiveAgents(rig, state) {
  /** @param {import("playwright-core").Page} page */
  const loadSignedIn = async (page) => {
    await page.goto(rig.url);
    if (!(await page.evaluate("localStorage.item0 && document.cookie"))) throw new Error("the page is signed out");
  };
  /** @type {(agent: (index: number) => Promise<() => Promise<unknown>>) => import("./rig.js").Step} */
  const five = (agent) => async () => {
    const endings = await Promise.all([0, 1, 2, 3, 4].map(agent));
    return () => Promise.all(endings.map((end) => end()));
  };
  const ours = five(async (index) => {
    const lease = await rig.box.up(`agent${index}`, "--sites", new URL(rig.url).host, "--from", state);
    const browser = await chromium.connectOverCDP(lease.cdp_ws);
    await loadSignedIn(browser.contexts()[0].pages()[0]);
    return () => browser.close().then(() => rig.box.ok("down", "--session", lease.session));
  });
  const theirs = five(async () => {
    const browser = await chromium.launch(rig.launchOptions(rig.chrome));
    await loadSignedIn(await browser.newPage({ storageState: state }));
    return () => browser.close();
  });
  return { measure: "Five agents to a signed-in page, against five Chromiums with a storage state", limit: 0.5, ...(await compare({ ours, theirs, rounds: 5, pause: 1000 })) };
}

/** @type {import("./rig.js").Benchmark} */
export async function largeProfile(rig) {
  const [usual, large] = [await secondBox(rig, rig.box.bin), await secondBox(rig, rig.box.bin)];
  await writeProfile(usual, USUAL_SITES, rig.url);
  await writeProfile(large, 10 * USUAL_SITES, rig.url);
  const before = async () => [usual, large].forEach(touchStorage);
  const rows = [];
  for (const [name, kind] of [["local", "localStorage"], ["indexed", "IndexedDB"]]) {
    const [ours, theirs] = [large, usual].map((box) => taking(box, "--sites", `${name}.test`));
    rows.push({ measure: `A site with ${kind}, read anew from a profile ten times the size`, ...(await compare({ ours, theirs, before, rounds: 7, pause: 500 })) });
  }
  return [...rows, { measure: "The daemon's peak RSS meanwhile", ours: await peakMemory(large), theirs: await peakMemory(usual), unit: "MB" }];
}
