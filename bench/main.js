// Runs the benchmarks, each in a scratch home, and prints a Markdown table. Exits 1 if a target is missed.

import os from "node:os";
import { busy, busyCold, busyMemory, history } from "./busy.js";
import { hooks } from "./hooks.js";
import { link } from "./link.js";
import { logins } from "./logins.js";
import { mcp } from "./mcp.js";
import { daemon, memory, scale } from "./memory.js";
import { mine } from "./mine.js";
import { Rig } from "./rig.js";
import { largeProfile, sources } from "./sources.js";
import { calls, crowd, up } from "./speed.js";
import { stalls } from "./stalls.js";
import { teardown } from "./teardown.js";

const all = Object.entries({ busy, busyCold, busyMemory, history, up, calls, crowd, logins, sources, largeProfile, hooks, mine, link, mcp, memory, daemon, scale, stalls, teardown });
const named = process.argv.slice(2);
const unknown = named.find((name) => all.every(([known]) => known !== name));
if (unknown) throw new Error(`there is no benchmark ${unknown}; choose from ${all.map(([name]) => name).join(", ")}`);

console.log(`${os.availableParallelism()} cores of ${os.cpus()[0].model}, Node.js ${process.versions.node}\n`);
console.log("| Measure | tabmux | Without | Ratio | Target |\n|---|---|---|---|---|");
for (const [, benchmark] of all.filter(([name]) => named.length === 0 || named.includes(name))) {
  const rig = await new Rig().start();
  for (const { measure, ours, theirs, unit, limit } of await benchmark(rig).finally(() => rig.box.close())) {
    const show = (/** @type {number | undefined} */ value) => (value === undefined ? "" : `${Number.isInteger(value) ? value : Number(value.toPrecision(3))} ${unit}`.trim());
    const missed = limit !== undefined && ours / (theirs ?? 1) > limit;
    const target = limit && theirs ? `${limit}×` : show(limit);
    const ratio = theirs ? `${(ours / theirs).toFixed(2)}×` : "";
    console.log(`| ${[measure, show(ours), show(theirs), ratio, target + (missed ? ", missed" : "")].join(" | ")} |`);
    if (missed) process.exitCode = 1;
  }
}
