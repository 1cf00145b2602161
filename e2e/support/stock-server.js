// An MCP server that does what the real ones seldom do: it hangs, crashes, asks its host, and outlives its stdin.
// It notes each start, and each cancelled call, in the file "stock.log" of the folder in which it runs.

import { spawn } from "node:child_process";
import fs from "node:fs";
import readline from "node:readline";

const note = (/** @type {string} */ line) => fs.appendFileSync("stock.log", `${line}\n`);
const send = (/** @type {object} */ message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (/** @type {unknown} */ value) => ({ content: [{ type: "text", text: JSON.stringify(value) }] });

/** @type {Map<number, (reply: unknown) => void>} */
const awaited = new Map();

/** @type {Record<string, (input: any, meta: any) => unknown>} */
const tools = {
  whoami: () => text({ pid: process.pid, cdp: process.env.TABMUX_CDP, args: process.argv.slice(2) }),
  picture: () => ({ content: [{ type: "image", mimeType: "image/png", data: "A".repeat(4e6) }], novel: [1] }),
  wait(_, { progressToken }) {
    send({ method: "notifications/progress", params: { progressToken, progress: process.pid } });
    return new Promise(() => {});
  },
  async askHost({ method, params }) {
    const id = awaited.size;
    send({ id, method, params });
    return text(await new Promise((resolve) => awaited.set(id, resolve)));
  },
  addTool() {
    tools.added = () => text("added");
    send({ method: "notifications/tools/list_changed" });
    return text("ok");
  },
  startChild: () => text(spawn("sh", ["-c", "trap '' TERM; sleep 600"], { stdio: "inherit" }).pid),
  crash() {
    console.error("out of cheese");
    process.exit(1);
  },
};

/** @param {any} message */
async function answer({ method, params }) {
  if (method === "initialize") {
    const serverInfo = { name: "scripted", version: "1" };
    return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo, instructions: "Mind the step." };
  }
  if (method === "tools/list") {
    // One tool a page.
    const names = Object.keys(tools);
    const index = Number(params?.cursor ?? 0);
    const nextCursor = index + 1 < names.length ? String(index + 1) : undefined;
    return { tools: [{ name: names[index], inputSchema: { type: "object" }, novel: true }], nextCursor };
  }
  if (method === "tools/call") return tools[params.name](params.arguments, params["_meta"]);
  return {};
}

note(`start ${process.pid}`);
console.log("A banner that is no JSON");
setInterval(() => {}, 1000);
for await (const line of readline.createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (!message.method) {
    awaited.get(message.id)?.(message.result ?? message.error);
  } else if (message.id === undefined) {
    note(message.method);
  } else {
    void answer(message).then((result) => send({ id: message.id, result }));
  }
}
