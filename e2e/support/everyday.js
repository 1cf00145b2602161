// The person's everyday Chromium, in the sandbox's home. It writes real profiles.

import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import puppeteer from "puppeteer-core";

/** @param {import("./sandbox.js").Sandbox} box */
export const everydayDir = (box) => path.join(String(box.env.HOME), ".config/chromium");

/**
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} flags
 */
export async function startEveryday(box, flags) {
  const browser = await puppeteer.launch({
    executablePath: (await box.json("config")).chrome,
    env: box.env,
    pipe: true,
    defaultViewport: null,
    ignoreDefaultArgs: true,
    args: ["--no-sandbox", "--no-first-run", "--password-store=basic", `--user-data-dir=${everydayDir(box)}`, ...flags, "about:blank"],
  });
  box.defer(() => browser.close());
  return browser;
}

/**
 * Visits the addresses and quits, which saves their cookies. Gives the cookies as CDP had them.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} flags
 * @param {string[]} urls
 */
export async function signIn(box, flags, urls) {
  const browser = await startEveryday(box, ["--headless=new", ...flags]);
  const [page] = await browser.pages();
  for (const url of urls) await page.goto(url);
  const { cookies } = await (await browser.target().createCDPSession()).send("Storage.getCookies");
  await browser.close();
  return cookies;
}

/**
 * A hash of each file below a folder.
 * @param {string} dir
 */
export function fingerprint(dir) {
  const files = fs.readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => path.join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((file) => [file, createHash("sha1").update(fs.readFileSync(file)).digest("hex")]));
}

/**
 * The person's Firefox, on a profile that is listed as Firefox lists its own. Gives the browser and the profile.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function startFirefox(box) {
  const profile = box.folder("home/.mozilla/firefox/a1b2c3d4.default-release");
  const list = "[Profile0]\nName=default-release\nIsRelative=1\nPath=a1b2c3d4.default-release\n";
  fs.writeFileSync(path.join(profile, "../profiles.ini"), list);
  const executablePath = (await box.output("sh", ["-c", "command -v firefox-esr || command -v firefox"])).trim();
  // A person would wait the 15 seconds after which Firefox writes its session.
  const extraPrefsFirefox = { "browser.sessionstore.interval": 500, "browser.sessionstore.interval.idle": 500 };
  const browser = await puppeteer.launch({ browser: "firefox", executablePath, userDataDir: profile, env: box.env, extraPrefsFirefox, timeout: 90_000 });
  box.defer(() => browser.close());
  return { browser, profile };
}

/**
 * The first tab of a lease, through Puppeteer.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {{ cdp_ws: string }} lease
 */
export async function pageOf(box, lease) {
  const browser = await puppeteer.connect({ browserWSEndpoint: lease.cdp_ws });
  box.defer(() => browser.disconnect());
  return (await browser.pages())[0] ?? browser.newPage();
}
