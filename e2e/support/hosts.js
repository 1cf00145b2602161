// Runs the real Claude Code, Codex and Gemini CLI, as scripts/test installs them, against the scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { Model } from "./model.js";
import { IS_OFFLINE, REPO } from "./sandbox.js";

const PACKAGES = path.join(REPO, "e2e/hosts/node_modules");

/**
 * @typedef {import("./model.js").Call} Call
 * @typedef {import("./model.js").Step} Step
 * @typedef {import("./sandbox.js").Sandbox} Sandbox
 * @typedef {import("./sandbox.js").Env} Env
 */

class Host {
  /**
   * The program, and the arguments that come before a test's own.
   * @type {string[]}
   */
  command = [];

  /**
   * @param {Sandbox} box
   * @param {Model} model
   */
  constructor(box, model) {
    assert.ok(IS_OFFLINE, "Agent hosts run only in a network with loopback alone. scripts/test makes one on Linux.");
    this.box = box;
    this.model = model;
    /** The folder in which the host works. It is the only one that a sandboxed command can write. */
    this.project = box.folder("project");
  }

  /**
   * Starts a session whose main agent follows the script "main".
   * @param {Record<string, Step[]>} scripts
   * @param {string[]} [flags]
   */
  start(scripts, flags = []) {
    Object.assign(this.model.scripts, scripts);
    const [program, ...args] = this.command;
    const child = this.box.spawn(program, [...args, ...flags], {}, this.project);
    child.stdin.end();
    return child;
  }

  /**
   * Runs a session to its end, and gives what each agent saw.
   * @param {Record<string, Step[]>} scripts
   * @param {string[]} [flags]
   */
  async run(scripts, flags) {
    const { code, stdout, stderr } = await this.start(scripts, flags).done;
    if (this.model.failures.length > 0) throw this.model.failures[0];
    assert.equal(code, 0, stdout + stderr);
    assert.deepEqual(Object.values(this.model.scripts).flat(), [], `steps were left over: ${stdout}${stderr}`);
    return this.model.transcripts;
  }
}

export class ClaudeCode extends Host {
  static program = path.join(PACKAGES, `@anthropic-ai/claude-code-${process.platform}-${process.arch}/claude`);
  command = [ClaudeCode.program, "-p", "ROLE:main", "--permission-mode", "default"];

  /** @param {Sandbox} box */
  static async prepare(box) {
    const model = await Model.start(box);
    Object.assign(box.env, {
      ANTHROPIC_BASE_URL: model.url,
      ANTHROPIC_API_KEY: "scripted",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    });
    return new ClaudeCode(box, model);
  }

  /**
   * @param {string} command
   * @returns {Call[]}
   */
  shell(command) {
    return [{ name: "Bash", input: { command } }];
  }

  /**
   * @param {string} name
   * @param {Record<string, unknown>} [input]
   * @returns {Call[]}
   */
  tool(name, input = {}) {
    return [{ name: `mcp__tabmux__${name}`, input }];
  }

  /**
   * Runs subagents at once, and waits for them.
   * @param {string[]} roles
   * @returns {Step[]}
   */
  subagents(...roles) {
    const common = { subagent_type: "general-purpose", run_in_background: false };
    return [roles.map((role) => ({ name: "Agent", input: { description: role, prompt: `ROLE:${role}`, ...common } }))];
  }
}

export class Codex extends Host {
  static program = path.join(PACKAGES, "@openai/codex/bin/codex.js");
  command = [process.execPath, Codex.program, "exec", "--skip-git-repo-check", "ROLE:main"];

  /** @param {Sandbox} box */
  static async prepare(box) {
    const model = await Model.start(box);
    // The scratch home is in a temporary folder, which the sandbox would otherwise leave open.
    const config = `model = "scripted"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "${model.url}/v1"
wire_api = "responses"

[sandbox_workspace_write]
exclude_slash_tmp = true
exclude_tmpdir_env_var = true
`;
    fs.writeFileSync(path.join(box.folder("home/.codex"), "config.toml"), config);
    return new Codex(box, model);
  }

  /**
   * @param {string} cmd
   * @returns {Call[]}
   */
  shell(cmd) {
    return [{ name: "exec_command", input: { cmd, login: false, yield_time_ms: 30_000 } }];
  }

  /**
   * @param {string} name
   * @param {Record<string, unknown>} [input]
   * @returns {Call[]}
   */
  tool(name, input = {}) {
    return [{ name, input, namespace: "mcp__tabmux" }];
  }

  /**
   * Runs subagents at once, and waits for them.
   * @param {string[]} roles
   * @returns {Step[]}
   */
  subagents(...roles) {
    const namespace = "multi_agent_v1";
    /** @type {Step[]} */
    const steps = [roles.map((role) => ({ name: "spawn_agent", namespace, input: { message: `ROLE:${role}` } }))];
    for (const index of roles.keys()) {
      steps.push((results) => {
        const spawned = results.filter((result) => result.includes('"agent_id"'));
        const targets = [JSON.parse(spawned[index]).agent_id];
        return [{ name: "wait_agent", namespace, input: { targets, timeout_ms: 120_000 } }];
      });
    }
    return steps;
  }
}

export class GeminiCli extends Host {
  static program = path.join(PACKAGES, "@google/gemini-cli/bundle/gemini.js");
  command = [process.execPath, GeminiCli.program, "--model", "gemini-2.5-pro", "--prompt", "ROLE:main"];

  /** @param {Sandbox} box */
  static async prepare(box) {
    const model = await Model.start(box);
    Object.assign(box.env, { GOOGLE_GEMINI_BASE_URL: model.url, GEMINI_API_KEY: "scripted" });
    const host = new GeminiCli(box, model);
    const settings = { security: { auth: { selectedType: "gemini-api-key" } }, privacy: { usageStatisticsEnabled: false } };
    const folder = box.folder("home/.gemini");
    fs.writeFileSync(path.join(folder, "settings.json"), JSON.stringify(settings));
    fs.writeFileSync(path.join(folder, "trustedFolders.json"), JSON.stringify({ [host.project]: "TRUST_FOLDER" }));
    return host;
  }

  /**
   * @param {string} command
   * @returns {Call[]}
   */
  shell(command) {
    return [{ name: "run_shell_command", input: { command } }];
  }

  /**
   * @param {string} name
   * @param {Record<string, unknown>} [input]
   * @returns {Call[]}
   */
  tool(name, input = {}) {
    return [{ name: `mcp_tabmux_${name}`, input }];
  }
}
