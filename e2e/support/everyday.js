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
