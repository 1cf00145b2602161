// Long chaos runs, on Chromium and on the scripted Chrome. Prints a Markdown table, and exits 1 if a job did not finish
// or anything was left.

import { Sandbox } from "../e2e/support/sandbox.js";
import { runChaos } from "./chaos.js";
import { onScriptedChrome, withBareClient, withPlaywright, withPuppeteer } from "./chaos/work.js";

/** @typedef {{ name: string, config: Record<string, unknown>, plan: import("./chaos.js").Plan }} Run */

/** Stock clients cost more processor time than Chromium does, so four jobs in five use a bare one. */
const CLIENTS = [withPlaywright, withPuppeteer, ...Array(8).fill(withBareClient)];

/** @type {(seed: number, leases: number) => Run} */
const onChromium = (seed, leases) => ({
  name: `chromium-${seed}`,
  config: {},
  plan: { agents: 10, leases, seed, pause: 8000, clients: CLIENTS, ownedShare: 0.25 },
});

/** @type {Run[]} */
const RUNS = [
  onChromium(1, 3334),
  onChromium(2, 3333),
  onChromium(3, 3333),
  {
    name: "scripted",
    config: { chrome: process.env.SCRIPTED_CHROME, headless: true },
    plan: { agents: 40, leases: 100_000, seed: 4, pause: 3000, clients: [onScriptedChrome], ownedShare: 0.02, jobTime: 20 },
  },
];

const named = process.argv.slice(2);
for (const name of named) {
  if (!RUNS.some((run) => run.name === name)) throw new Error(`there is no run ${name}; choose from ${RUNS.map((run) => run.name).join(", ")}`);
}

console.log("| Run | Jobs finished | Upsets | Attempts repeated | Foreign messages | Endless calls | Left | RSS at 60% and at the end | Time |");
console.log("|---|---|---|---|---|---|---|---|---|");
for (const { name, config, plan } of RUNS) {
  if (named.length > 0 && !named.includes(name)) continue;
  const box = new Sandbox(config);
  const start = Date.now();
  const { finished, upsets, repeats, foreign, endless, left, earlyRss, lateRss } = await runChaos(box, plan).finally(() => box.close());
  const remains = Object.entries(left).filter(([, count]) => count !== 0);
  const cells = [
    name,
    `${finished} of ${plan.leases}`,
    upsets,
    repeats,
    foreign,
    endless,
    remains.map(([what, count]) => `${count} ${what}`).join(", ") || "nothing",
    `${earlyRss.toFixed(1)} and ${lateRss.toFixed(1)} MB`,
    `${Math.round((Date.now() - start) / 60_000)} min`,
  ];
  console.log(`| ${cells.join(" | ")} |`);
  if (finished < plan.leases || foreign > 0 || endless > 0 || remains.length > 0) process.exitCode = 1;
}
// A stock client whose connection was cut may still hold a timer.
process.exit();
