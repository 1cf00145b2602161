// The person's own Chrome, on a desktop, with a tab and a login of theirs.

import fs from "node:fs";
import path from "node:path";
import { Cdp } from "./cdp.js";
import { Desktop } from "./desktop.js";
import { everydayDir } from "./everyday.js";
import { OFFLINE_FLAGS, until } from "./sandbox.js";
import { Site } from "./site.js";

export class Person {
  /**
   * @param {import("./sandbox.js").Sandbox} box
   * @param {Cdp} cdp The person's own hands: a debug port that tabmux is not told of, and that attaches to nothing.
   * @param {string} url
   */
  constructor(box, cdp, url) {
    this.url = url;
    this.box = box;
    this.cdp = cdp;
  }

  /**
   * Starts a Chrome with tabmux's extension.
   * @param {import("./sandbox.js").Sandbox} box
   * @param {string} page
   * @param {{ dir?: string, flags?: string[], extensions?: string[] }} [options]
   */
  static async open(box, page, { dir = everydayDir(box), flags = [], extensions = [] } = {}) {
    const { extension_dir } = await box.json("setup", "extension", "--user-data-dir", dir);
    // Without developer mode, an unpacked extension that reloads is turned off.
    const preferences = path.join(dir, "Default/Preferences");
    fs.mkdirSync(path.dirname(preferences), { recursive: true });
    if (!fs.existsSync(preferences)) fs.writeFileSync(preferences, JSON.stringify({ extensions: { ui: { developer_mode: true } } }));
    const load = `--load-extension=${[extension_dir, ...extensions].join()}`;
    const chrome = await startChrome(box, dir, [load, "--remote-debugging-port=0", ...flags, page]);
    const file = path.join(dir, "DevToolsActivePort");
    const address = await until("Chrome listens", () => fs.existsSync(file) && fs.readFileSync(file, "utf8"));
    fs.rmSync(file);
    const url = `ws://127.0.0.1:${String(address).replace("\n", "")}`;
    return Object.assign(new Person(box, await Cdp.connect(box, url), url), { chrome });
  }

  async worker() {
    const ours = async () => (await this.cdp.targets("service_worker")).find(({ url }) => url.endsWith("/worker.js"));
    return (await until("the extension's worker runs", ours)).targetId;
  }

  /**
   * Evaluates in the extension's worker, which can see and do all that the person can.
   * @param {string} expression
   */
  async inWorker(expression) {
    const sessionId = await this.cdp.attach(await this.worker());
    return this.cdp.evaluate(sessionId, expression).finally(() => this.cdp.attempt("Target.detachFromTarget", { sessionId }));
  }

  /** @returns {Promise<chrome.tabs.Tab[]>} */
  tabs() {
    return this.inWorker("chrome.tabs.query({})");
  }

  /** All that agents must leave as it is. */
  async belongings() {
    return {
      tabs: (await this.tabs()).map(({ id, url, active, groupId }) => ({ id, url, active, groupId })),
      groups: await this.inWorker("chrome.tabGroups.query({})"),
      cookies: (await this.cdp.send("Storage.getCookies")).cookies,
    };
  }
}

/**
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string} dir
 * @param {string[]} args
 */
export async function startChrome(box, dir, args) {
  const flags = ["--no-sandbox", "--no-first-run", "--password-store=basic", `--user-data-dir=${dir}`, ...OFFLINE_FLAGS];
  const chrome = box.spawn((await box.json("config")).chrome, [...flags, ...args]);
  box.defer(() => chrome.kill("SIGINT") && new Promise((done) => chrome.once("exit", done)));
  return chrome;
}

/**
 * A desktop, a site, and the person at their page of it, connected to tabmux.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {Parameters<typeof Person.open>[2]} [options]
 */
export async function atHome(box, options) {
  const [desktop, site] = [await Desktop.start(box), await Site.start(box)];
  const person = await Person.open(box, site.url("person", "person"), options);
  await until("the extension has started the daemon", async () => (await box.json("status")).mine.length > 0);
  await until("the person's page shows", () => desktop.shows("person"));
  const cookie = { name: "login", httpOnly: true, path: "/" };
  await person.cdp.send("Storage.setCookies", { cookies: [{ ...cookie, value: "hush-here", domain: "127.0.0.1" }, { ...cookie, value: "hush-bank", domain: "bank.test" }] });
  return { desktop, site, person };
}
