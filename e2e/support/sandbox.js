// A scratch home with its own daemon, and a cleared environment for everything started in it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const REPO = path.resolve(import.meta.dirname, "../..");
export const TABMUX = process.env.TABMUX_BIN ?? path.join(REPO, `target/debug/tabmux${process.platform === "win32" ? ".exe" : ""}`);

export const AS_ROOT = process.getuid?.() === 0 ? [] : ["sudo", "-n"];

/** Keeps Chrome off the network. */
export const OFFLINE_FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/** With loopback alone, Chrome can run with tabmux's own flags and no others. */
export const IS_OFFLINE = Object.values(os.networkInterfaces()).every((addresses) => addresses?.every((address) => address.internal));

/** Where tabmux keeps its files below a real home. */
const USUAL_PLACE = { darwin: "Library/Application Support/tabmux", win32: "AppData/Local/tabmux" }[String(process.platform)] ?? ".local/state/tabmux";

/** macOS's own temporary folder is so deep that a socket below it would be too long. */
const SCRATCH_ROOT = process.platform === "darwin" ? "/tmp" : os.tmpdir();

/**
 * @typedef {Record<string, string | undefined>} Env
 * @typedef {{ code: number | null, signal: string | null, stdout: string, stderr: string }} Exit
 * @typedef {import("node:child_process").ChildProcessWithoutNullStreams & { done: Promise<Exit> }} Child
 * @typedef {{ session: string, browser: string, jar: string, launched: boolean, port: number | null,
 *   cdp_ws: string, cdp_http: string }} Lease
 */

export class Sandbox {
  /** @type {(() => unknown)[]} */
  #cleanups = [];
  /**
   * What `configure` was last given.
   * @type {Record<string, unknown>}
   */
  config = {};
  /** The tabmux that this sandbox runs. */
  bin = TABMUX;

  /**
   * @param {Record<string, unknown>} [config] keys for config.toml
   * @param {Env} [env] more variables
   */
  constructor(config = {}, env = {}) {
    this.dir = fs.realpathSync(fs.mkdtempSync(path.join(SCRATCH_ROOT, "tm-")));
    this.home = this.folder(`home/${USUAL_PLACE}`);
    /** @type {Env} */
    this.env = {
      PATH: [path.join(REPO, "node_modules/.bin"), process.env.PATH].join(path.delimiter),
      HOME: this.folder("home"),
      TMPDIR: this.folder("tmp"),
      TABMUX_HOME: this.home,
      // Windows cannot start or find programs without these.
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(systemroot|programfiles.*)$/i.test(name))),
      // Node.js then compiles each stock client once, and not in every test that starts it.
      NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
      CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS: "1",
      CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1",
      AGENT_BROWSER_NO_VERSION_CHECK: "1",
      ...env,
    };
    this.configure(config);
  }

  /** @param {Record<string, unknown>} config */
  configure(config) {
    this.config = config;
    // With no owner names, a lease never attaches itself to whatever runs the tests.
    const usual = { listen: "127.0.0.1:0", chrome_args: IS_OFFLINE ? [] : OFFLINE_FLAGS, owner_process_names: [] };
    const all = { ...usual, ...config };
    if (process.env.TEST_CHROME && !("chrome" in all)) Object.assign(all, { chrome: process.env.TEST_CHROME });
    const lines = Object.entries(all).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
    fs.writeFileSync(path.join(this.home, "config.toml"), lines.join(""));
  }

  /** @param {string} name */
  folder(name) {
    fs.mkdirSync(path.join(this.dir, name), { recursive: true });
    return path.join(this.dir, name);
  }

  /**
   * Makes a folder in tabmux's home.
   * @param {string} name
   */
  inHome(name) {
    return this.folder(path.relative(this.dir, path.join(this.home, name)));
  }

  /**
   * Writes an executable file.
   * @param {string} name
   * @param {string} content
   */
  file(name, content) {
    fs.writeFileSync(path.join(this.dir, name), content, { mode: 0o755 });
    return path.join(this.dir, name);
  }

  /**
   * Runs at `close`, latest first.
   * @param {() => unknown} cleanup
   */
  defer(cleanup) {
    this.#cleanups.unshift(cleanup);
  }

  /**
   * @param {string} command
   * @param {string[]} args
   * @param {Env} [env]
   * @param {string} [cwd]
   * @returns {Child}
   */
  spawn(command, args, env = {}, cwd = this.dir) {
    const child = spawn(command, args, { cwd, env: { ...this.env, ...env } });
    const printed = { stdout: "", stderr: "" };
    child.stdout.on("data", (data) => (printed.stdout += data));
    child.stderr.on("data", (data) => (printed.stderr += data));
    this.defer(() => child.kill("SIGKILL"));
    const done = once(child, "close").then(([code, signal]) => ({ code, signal, ...printed }));
    return Object.assign(child, { done });
  }

  /**
   * @param {string[]} args
   * @param {Env} [env]
   */
  tabmux(args, env) {
    return this.spawn(this.bin, args, env).done;
  }

  /**
   * Runs a command that must succeed, and gives its output.
   * @param {string} command
   * @param {string[]} args
   * @param {Env} [env]
   */
  async output(command, args, env) {
    const { code, stdout, stderr } = await this.spawn(command, args, env).done;
    if (code !== 0) throw new Error(`${path.basename(command)} ${args.join(" ")} exited ${code}: ${stdout}${stderr}`);
    return stdout;
  }

  /**
   * Like `output`, as another user. Needs root, or sudo with no password.
   * @param {string[]} command
   */
  asNobody(...command) {
    const [first, ...rest] = [...AS_ROOT, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", ...command];
    return this.output(first, rest);
  }

  /** @param {string[]} args */
  ok(...args) {
    return this.output(this.bin, args);
  }

  /**
   * Runs tabmux, which must exit with this code and say this on stderr.
   * @param {number} code
   * @param {RegExp} message
   * @param {string[]} args
   */
  async refuses(code, message, ...args) {
    const exit = await this.tabmux(args);
    assert.match(exit.stderr, message);
    assert.equal(exit.code, code, exit.stderr);
  }

  /** @param {string[]} args */
  async json(...args) {
    return JSON.parse(await this.ok(...args, "--json"));
  }

  /**
   * @param {string} session
   * @param {string[]} flags
   * @returns {Promise<Lease>}
   */
  up(session, ...flags) {
    return this.json("up", "--session", session, ...flags);
  }

  /** @returns {Promise<any[]>} */
  async browsers() {
    return (await this.json("list")).browsers;
  }

  async leases() {
    return (await this.browsers()).flatMap((browser) => browser.leases);
  }

  async events() {
    const lines = (await this.ok("events", "--json")).split("\n").filter(Boolean);
    return lines.map((line) => JSON.parse(line));
  }

  /** The live processes that have this sandbox's folder in their arguments. */
  processes() {
    const lines = execFileSync("ps", ["-axww", "-o", "pid=,stat=,command="], { encoding: "utf8" }).split("\n");
    return lines.flatMap((line) => {
      const [, pid, state, command] = /^\s*(\d+)\s+(\S+)\s+(.*)/.exec(line) ?? [];
      return command?.includes(this.dir) && !state.startsWith("Z") ? [{ pid: Number(pid), command }] : [];
    });
  }

  /** The live processes that were started with this sandbox's home, whatever their arguments. Linux only. */
  descendants() {
    const found = [];
    for (const pid of fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      try {
        if (!fs.readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(`HOME=${this.env.HOME}`)) continue;
        found.push({ pid: Number(pid), command: fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ") });
      } catch {
        // It has exited, or is another user's.
      }
    }
    return found;
  }

  /** The main processes of the Chromes that tabmux runs here. */
  chromes() {
    const ours = this.processes().filter(({ command }) => command.includes(`--user-data-dir=${this.home}`));
    return ours.filter(({ command }) => !command.includes("--type="));
  }

  renderers() {
    return this.processes().filter(({ command }) => command.includes("--type=renderer"));
  }

  /** The processes and folders that tabmux's browsers have left. */
  leftovers() {
    const running = path.join(this.home, "running");
    const processes = this.processes().filter(({ command }) => command.includes(this.home));
    return [...processes.map(({ command }) => command), ...(fs.existsSync(running) ? fs.readdirSync(running) : [])];
  }

  async close() {
    for (const cleanup of this.#cleanups.splice(0)) {
      // What a failed test left half done may fail to close, and must not keep the rest from it.
      await Promise.race([Promise.try(cleanup).catch(() => {}), sleep(5000, null, { ref: false })]);
    }
    await this.tabmux(["stop"]);
    const log = path.join(this.home, "daemon.log");
    const logged = fs.existsSync(log) ? fs.readFileSync(log, "utf8") : "";
    fs.rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
    if (logged.includes("panicked")) throw new Error(`the daemon panicked:\n${logged}`);
  }
}

/**
 * A sandbox that closes with the test.
 * @param {import("node:test").TestContext} t
 * @param {Record<string, unknown>} [config]
 * @param {Env} [env]
 */
export function sandbox(t, config, env) {
  const box = new Sandbox(config, env);
  t.after(() => box.close());
  return box;
}

/**
 * Waits until `check` gives something truthy, and gives that.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} check
 * @param {number} [limit] in milliseconds
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(what, check, limit = 30_000) {
  const deadline = Date.now() + limit;
  for (;;) {
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(25);
  }
}
