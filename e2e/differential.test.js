// A quick part of the differential test. `scripts/test e2e/differential/all.js` runs all of it.
// Needs: headless-shell openssl

import { test } from "node:test";
import { compare } from "./differential/compare.js";

const SHELL = "chromium-headless-shell";

for (const plan of [
  { client: "Playwright", how: "launch", browser: SHELL, sides: ["fenced, beside a busy neighbour"], seed: 1 },
  { client: "Puppeteer", how: "launch", browser: SHELL, sides: ["alone"], seed: 1 },
  { client: "Puppeteer", how: "connect", browser: "chromium", sides: ["private"], seed: 1 },
]) {
  test(`${plan.client}'s ${plan.how} sees what it sees without tabmux`, (t) => compare(t, plan));
}
