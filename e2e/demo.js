// The demo that scripts/demo runs.

import assert from "node:assert/strict";
import { doJob, finished } from "./support/jobs.js";
import { Sandbox } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const AGENTS = [
  { who: "ada", client: "playwright", flags: ["--purpose", "expense form (Playwright)"] },
  { who: "ben", client: "puppeteer", flags: ["--purpose", "leave request (Puppeteer)"] },
  { who: "cy", client: "agent-browser", flags: ["--purpose", "bug report (agent-browser)", "--private"] },
];

const box = new Sandbox();
const show = async (/** @type {string[]} */ ...args) => {
  console.log(`\n$ tabmux ${args.join(" ")}\n${(await box.ok(...args)).trimEnd()}`);
};
process.once("SIGINT", () => box.close().finally(() => process.exit(130)));

try {
  const site = await Site.start(box);
  console.log("\nThree agents each run `tabmux up`. Then, all at once, each fills in a form, uploads a file,");
  console.log("answers a confirm(), and clicks in a cross-origin frame and in a popup.\n");
  await Promise.all(
    AGENTS.map(async ({ who, client, flags }) => {
      const tabs = await doJob(client, { box, site, who, flags });
      assert.deepEqual(site.seen[who], finished(who));
      console.log(`  ${who} finished with ${client}. The tabs it sees: ${tabs.join(" ").replaceAll(site.origin, "")}`);
    }),
  );
  await show("list");
  console.log(`\nChromes running: ${box.chromes().length}`);

  for (const { who } of AGENTS) await show("down", who);
  await show("list");
  console.log(`\nProcesses and profile folders left: ${box.leftovers().length}`);
  assert.deepEqual(box.leftovers(), []);
} finally {
  await box.close();
}
