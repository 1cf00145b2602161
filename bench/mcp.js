// `tabmux mcp`, against bare @playwright/mcp with a browser of its own.

import { setTimeout as sleep } from "node:timers/promises";
import { McpHost } from "../e2e/support/mcp.js";
import { OFFLINE_FLAGS, TABMUX, until } from "../e2e/support/sandbox.js";
import { megabytes } from "./memory.js";
import { compare, median } from "./rig.js";

const SUBAGENTS = 5;
const SETTLE = 3000;

/** @type {import("./rig.js").Benchmark} */
export async function mcp({ box, url, chrome }) {
  const config = box.file("bare.json", JSON.stringify({ browser: { launchOptions: { args: OFFLINE_FLAGS } } }));
  const bareFlags = ["--isolated", "--headless", "--no-sandbox", "--executable-path", chrome, "--config", config];
  const startBare = () => McpHost.start(box, ["playwright-mcp", ...bareFlags]);
  const startOurs = () => McpHost.start(box, [TABMUX, "mcp", "--", "playwright-mcp"]);
  const visit = (/** @type {import("../e2e/support/mcp.js").Call} */ call) => call("browser_navigate", { url });

  /** @param {() => Promise<McpHost>} start */
  const listing = (start) => async () => {
    const host = await start();
    await host.toolNames();
    return () => host.client.close();
  };
  const toToolList = await compare({ ours: listing(startOurs), theirs: listing(startBare), rounds: 11, pause: 200 });

  const ours = await startOurs();
  await ours.toolNames();
  const idle = megabytes(Number(ours.transport.pid), "Rss");

  const bare = await startBare();
  const [viaTabmux, direct] = [ours.thread("first"), bare.caller()];
  await visit(viaTabmux);
  await visit(direct);
  await sleep(SETTLE);
  const snapshot = await compare({ ours: () => viaTabmux("browser_snapshot"), theirs: () => direct("browser_snapshot"), rounds: 501 });
  const navigation = await compare({ ours: () => visit(viaTabmux), theirs: () => visit(direct), rounds: 101 });
  await bare.client.close();

  let count = 0;
  const firstPage = await compare({
    async ours() {
      const name = `subagent-${++count}`;
      await visit(ours.thread(name));
      return () => box.ok("down", name);
    },
    async theirs() {
      const host = await startBare();
      await visit(host.caller());
      return () => host.client.close();
    },
    rounds: 9,
    pause: 2000,
  });
  await ours.client.close();

  /** @param {() => Promise<McpHost[]>} browse */
  async function weigh(browse) {
    await box.ok("stop");
    await until("nothing runs", () => box.descendants().length === 0);
    const hosts = await browse();
    await sleep(SETTLE);
    // Chrome writes its title over the environment of some of its processes.
    const pids = new Set([...box.descendants(), ...box.processes()].map(({ pid }) => pid));
    const total = [...pids].reduce((sum, pid) => sum + megabytes(pid, "Pss"), 0);
    await Promise.all(hosts.map((host) => host.client.close()));
    return total;
  }
  async function fiveSubagents() {
    const host = await startOurs();
    for (let index = 0; index < SUBAGENTS; index++) await visit(host.thread(`subagent-${index}`));
    return [host];
  }
  async function fiveBareServers() {
    const hosts = await Promise.all(Array.from({ length: SUBAGENTS }, startBare));
    for (const host of hosts) await visit(host.caller());
    return hosts;
  }
  /** @type {{ ours: number[], theirs: number[] }} */
  const weights = { ours: [], theirs: [] };
  for (let round = 0; round < 3; round++) {
    weights.ours.push(await weigh(fiveSubagents));
    weights.theirs.push(await weigh(fiveBareServers));
  }

  return [
    { measure: "MCP: `browser_snapshot`", ...snapshot, limit: 1.05 },
    { measure: "MCP: `browser_navigate`", ...navigation, limit: 1.05 },
    { measure: "MCP: from start to the tool list", ...toToolList, limit: 0.1 },
    { measure: "MCP: a new subagent's first page", ...firstPage, limit: 0.3 },
    { measure: "MCP: PSS of five subagents", ours: median(weights.ours), theirs: median(weights.theirs), unit: "MB", limit: 0.6 },
    { measure: "MCP: RSS of an idle `tabmux mcp`", ours: idle, unit: "MB", limit: 12 },
  ];
}
