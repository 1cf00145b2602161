// Starts an MCP server, as an agent's host would.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import path from "node:path";

export const PLAYWRIGHT_MCP = ["playwright-mcp", "--timeout-action=30000"];
export const DEVTOOLS_MCP = ["chrome-devtools-mcp", "--no-performance-crux", "--wsEndpoint", "{cdp}"];

export const SCRIPTED_MCP = [process.execPath, path.join(import.meta.dirname, "stock-server.js")];

/**
 * Calls a tool and gives its text, or throws its error.
 * @typedef {(name: string, input?: Record<string, unknown>, options?: import("@modelcontextprotocol/sdk/shared/protocol.js").RequestOptions) => Promise<string>} Call
 */

export class McpHost {
  stderr = "";

  /**
   * @param {Client} client
   * @param {StdioClientTransport} transport
   */
  constructor(client, transport) {
    this.client = client;
    this.transport = transport;
    transport.stderr?.on("data", (data) => (this.stderr += data));
  }

  /**
   * @param {import("./sandbox.js").Sandbox} box
   * @param {string[]} command
   * @param {import("@modelcontextprotocol/sdk/types.js").ClientCapabilities} [capabilities]
   */
  static async start(box, [command, ...args], capabilities = {}) {
    const env = /** @type {Record<string, string>} */ (box.env);
    const transport = new StdioClientTransport({ command, args, env, cwd: box.dir, stderr: "pipe" });
    const host = new McpHost(new Client({ name: "test", version: "1" }, { capabilities }), transport);
    box.defer(() => host.client.close());
    await host.client.connect(transport);
    return host;
  }

  async toolNames() {
    return (await this.client.listTools()).tools.map(({ name }) => name);
  }

  /**
   * @param {Record<string, unknown>} [meta] what the host says of the caller
   * @returns {Call}
   */
  caller(meta) {
    return async (name, input = {}, options = undefined) => {
      const { content, isError } = await this.client.callTool({ name, arguments: input, _meta: meta }, undefined, options);
      const text = /** @type {{ text?: string }[]} */ (content).map((part) => part.text ?? "").join("\n");
      if (isError) throw new Error(`${name}: ${text}`);
      return text;
    };
  }

  /**
   * A caller that is named as Codex names its subagents.
   * @param {string} threadId
   */
  thread(threadId) {
    return this.caller({ threadId, sessionId: "root" });
  }
}

/**
 * A server under `tabmux run`.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} flags for `tabmux run`
 * @param {string[]} command
 */
export async function mcpServer(box, flags, command) {
  return (await McpHost.start(box, [box.bin, "run", ...flags, "--", ...command])).caller();
}
