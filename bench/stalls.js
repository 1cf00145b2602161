// How long a neighbour waits while the daemon waits for a lock, a copy or a disk on another lease's behalf.

import crypto from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { Cdp } from "../e2e/support/cdp.js";
import { playClaude, press, quit } from "../e2e/support/claude.js";
import { Desktop } from "../e2e/support/desktop.js";
import { everydayDir, signIn } from "../e2e/support/everyday.js";
import { TABMUX } from "../e2e/support/sandbox.js";
import { installSlowDisk } from "../e2e/support/slow-disk.js";
import { Web, setting } from "../e2e/support/web.js";
import { longestCallDuring } from "./rig.js";

/** @typedef {import("../e2e/support/sandbox.js").Sandbox} Sandbox */

const LONGEST_CALL = 50;
const ACCOUNTS = ["one", "two"];
const BALLAST_FILES = 2000;
const BALLAST_FILE_BYTES = 100_000;

/**
 * Makes two paired accounts, on a base profile of 200 MB.
 * @param {Sandbox} box
 */
async function setUpAccounts(box) {
  box.configure(Object.fromEntries(ACCOUNTS.map((account) => [`accounts.${account}`, "Default"])));
  const web = await Web.start(box);
  playClaude(box, web);
  await signIn(box, web.flags, [
    setting("https://claude.ai", "sessionKey=key; Max-Age=864000; Secure; HttpOnly"),
    setting("https://shop.test", "sid=1; Max-Age=86400"),
  ]);
  const desktop = await Desktop.start(box);
  const init = box.spawn(TABMUX, ["template", "init"]);
  await quit(desktop, "chromewebstore.google.com");
  await init.done;
  for (const account of ACCOUNTS) {
    await box.ok("template", "identity", "seed", account);
    const pairing = box.spawn(TABMUX, ["template", "pair", account]);
    await press(desktop, web, { title: "claude.ai with", key: "p", path: "/paired" });
    await pairing.done;
  }
  const ballast = box.inHome("templates/_base/Ballast");
  const bytes = crypto.randomBytes(BALLAST_FILE_BYTES);
  for (let file = 0; file < BALLAST_FILES; file++) fs.writeFileSync(path.join(ballast, String(file)), bytes);
  await box.ok("stop");
}

/**
 * Adds three profiles to the everyday Chrome, and holds a lock on each one's cookies. Gives the connections.
 * @param {Sandbox} box
 */
function lockOtherProfiles(box) {
  const locks = [];
  for (const name of ["Profile 1", "Profile 2", "Profile 3"]) {
    const profile = path.join(everydayDir(box), name);
    fs.cpSync(path.join(everydayDir(box), "Default"), profile, { recursive: true });
    const store = new DatabaseSync(fs.globSync(`${profile}/**/Cookies`)[0]);
    store.exec("BEGIN EXCLUSIVE");
    locks.push(store);
  }
  return locks;
}

/** @type {import("./rig.js").Benchmark} */
export async function stalls({ box, url }) {
  await setUpAccounts(box);
  const disk = await installSlowDisk(box);
  const cdp = await Cdp.connect(box, (await box.up("neighbour", "--headless")).cdp_ws);
  const neighbour = { cdp, ...(await cdp.open(url)) };

  /** @type {import("./rig.js").Row[]} */
  const rows = [];
  /**
   * @param {string} what
   * @param {() => Promise<unknown>} step
   */
  async function measure(what, step) {
    rows.push({ measure: `A neighbour's longest call: ${what}`, ours: await longestCallDuring(neighbour, step), unit: "ms", limit: LONGEST_CALL });
  }
  const locks = lockOtherProfiles(box);
  await measure("three cookie stores are locked", () => box.refuses(2, /no cookies/, "up", "--session", "typo", "--sites", "shoop.test"));
  for (const lock of locks) lock.close();

  const state = new DatabaseSync(path.join(box.home, "state.db"));
  state.exec("BEGIN EXCLUSIVE");
  setTimeout(() => state.close(), 2000);
  await measure("the state file is locked for 2 s", () => box.ok("token", "create", "locked"));

  disk.turnOn();
  await measure("each use of the disk takes 100 ms", async () => {
    await box.ok("run", "--session", "slow", "--sites", "shop.test", "--only", "shop.test", "--", "true");
    await box.ok("token", "create", "slow");
    await box.ok("gc");
  });
  disk.turnOff();

  // A real Chrome's start takes every core of a small machine, which is no wait of the daemon's. So this one exits at once.
  box.configure({ ...box.config, chrome: box.file("no-chrome", "#!/bin/sh\nexit 1\n") });
  const startAccount = (/** @type {string} */ account) => box.refuses(3, /exited/, "up", "--session", account, "--account", account, "--no-graft");
  await measure("two profiles of 200 MB are copied", () => Promise.all(ACCOUNTS.map(startAccount)));
  return rows;
}
