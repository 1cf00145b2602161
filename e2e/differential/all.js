// The whole differential test: both clients, both ways in, both browsers and every side, each with a seed of its own.
// Needs: headless-shell openssl

import { test } from "node:test";
import { SIDES, compare } from "./compare.js";

/** @type {["launch" | "connect", string][]} */
const WAYS = [["launch", "chromium-headless-shell"], ["launch", "chromium"], ["connect", "chromium"]];

let seed = 1;
for (const client of ["Playwright", "Puppeteer"]) {
  for (const [how, browser] of WAYS) {
    // A launch always has a private jar.
    const sides = Object.keys(SIDES).filter((side) => how === "connect" || side !== "private");
    const plan = { client, how, browser, sides, seed: ++seed };
    void test(`${client}, ${how}, ${browser}, seed ${seed}`, { timeout: 900_000 }, (t) => compare(t, plan));
  }
}
