// Starts an MCP server under `tabmux run`, as an agent's host would.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

export const PLAYWRIGHT_MCP = ["playwright-mcp", "--timeout-action=30000"];
export const DEVTOOLS_MCP = ["chrome-devtools-mcp", "--no-performance-crux", "--wsEndpoint", "{cdp}"];

/**
 * Gives a function that calls a tool and returns its text, or throws its error.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} flags for `tabmux run`
 * @param {string[]} command
 */
export async function mcpServer(box, flags, command) {
  const client = new Client({ name: "test", version: "1" });
  const env = /** @type {Record<string, string>} */ (box.env);
  const args = ["run", ...flags, "--", ...command];
  await client.connect(new StdioClientTransport({ command: box.bin, args, env, cwd: box.dir, stderr: "ignore" }));
  box.defer(() => client.close());
  return async (/** @type {string} */ name, /** @type {Record<string, unknown>} */ input = {}) => {
    const { content, isError } = await client.callTool({ name, arguments: input });
    const text = /** @type {{ text?: string }[]} */ (content).map((part) => part.text ?? "").join("\n");
    if (isError) throw new Error(`${name}: ${text}`);
    return text;
  };
}
