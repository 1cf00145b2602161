// The real Claude Code, Codex and Gemini CLI, after `tabmux setup`, against a scripted model.
// Needs: agent-hosts sandbox

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { AccountsSite } from "./support/accounts-site.js";
import { callLocally } from "./support/api.js";
import { ClaudeCode, Codex, GeminiCli } from "./support/hosts.js";
import { PLAYWRIGHT_MCP } from "./support/mcp.js";
import { REPO, TABMUX, sandbox, until } from "./support/sandbox.js";

const CLAUDE_MAY = ["--allowedTools", "mcp__tabmux", "Bash(tabmux up *)", "Bash(tabmux run *)", "Bash(tabmux down)", "Bash(tabmux ask *)"];
const CODEX_MAY = ["--sandbox", "workspace-write", "-c", "mcp_servers.tabmux.default_tools_approval_mode='approve'"];
const TRUSTING = ["--dangerously-bypass-hook-trust"];

async function setUp(t, kind, name, config) {
  const owner_process_names = ["claude", "codex", "gemini"];
  const box = sandbox(t, { mcp_command: PLAYWRIGHT_MCP, linger_seconds: 0, daemon_idle_seconds: 1, owner_process_names, ...config });
  fs.symlinkSync(TABMUX, path.join(box.folder("bin"), "tabmux"));
  box.env.PATH = `${box.folder("bin")}:${box.env.PATH}`;
  const host = await kind.prepare(box);
  if (name) await box.ok("setup", name);
  return { box, host, site: await AccountsSite.start(box) };
}

const nothingIsLeft = (box) => until("nothing is left", () => box.descendants().length === 0 && box.leftovers().length === 0);
/** A host gives a command's stderr with its stdout, and a slow `up` says there what it waits for. */
const jsonIn = (result) => JSON.parse(/\{.*/.exec(result)[0]);
const wasTold = (transcript) => JSON.stringify(transcript.request).split("This machine shares one Chrome").length - 1;

/** Gives a function that returns once `count` agents have called it. */
function meeting(count) {
  const { promise, resolve } = Promise.withResolvers();
  return () => {
    count -= 1;
    if (count === 0) resolve();
    return promise;
  };
}

/** A step that first does something of the test's own. */
const after = (work, calls) => async (results) => {
  await work(results);
  return calls;
};

/** Two subagents sign in at once, and each then looks who it is. `visit` gives the calls that load an address. */
function twoUsers(site, visit, whileBothAreIn) {
  const [signedIn, looked] = [meeting(2), meeting(2)];
  const script = (name) => [
    visit(site.signIn(name)),
    after(signedIn, visit(site.origin)),
    async (results) => {
      assert.match(results.at(-1), new RegExp(`Signed in as ${name}`));
      await whileBothAreIn();
      await looked();
      return [];
    },
  ];
  return { ada: script("ada"), bob: script("bob") };
}

const hasLeases = (box, count) => () => until(`there are ${count} leases`, async () => (await box.leases()).length === count);

test("Claude Code: two subagents are two users of one site, by MCP", async (t) => {
  const { box, host, site } = await setUp(t, ClaudeCode, "claude");
  const visit = (url) => host.tool("browser_navigate", { url });
  const subagents = twoUsers(site, visit, async () => {
    assert.equal((await box.leases()).length, 3);
    assert.equal(box.chromes().length, 1);
  });
  const main = [visit(site.signIn("main")), ...host.subagents("ada", "bob"), after(hasLeases(box, 1), visit(site.origin))];
  const transcripts = await host.run({ main, ...subagents }, CLAUDE_MAY);
  assert.match(transcripts.main.results.at(-1), /Signed in as main/);
  await nothingIsLeft(box);
});

test("Claude Code: two subagents are two users of one site, by shell", async (t) => {
  const { box, host, site } = await setUp(t, ClaudeCode, "claude", { default_jar: "private" });
  const visit = (url) => host.shell(`tabmux run -- agent-browser open '${url}'`);
  const subagents = twoUsers(site, visit, async () => assert.equal((await box.leases()).length, 3));
  const main = [host.shell("tabmux up"), ...host.subagents("ada", "bob"), after(hasLeases(box, 1), [])];
  const transcripts = await host.run({ main, ...subagents }, CLAUDE_MAY);
  assert.deepEqual(Object.values(transcripts).map(wasTold), [1, 1, 1]);
  await nothingIsLeft(box);
});

test("Claude Code: a subagent's up and down are its own, and the person's rules still decide", async (t) => {
  const { box, host } = await setUp(t, ClaudeCode, "claude");
  const [allUp, oneDown] = [meeting(2), meeting(2)];
  const up = host.shell("tabmux up --json");
  const ada = [up, after(allUp, host.shell("tabmux down")), after(oneDown, host.shell("tabmux stop")), host.shell("tabmux up --private")];
  const bob = [up, after(() => allUp().then(oneDown), up)];
  const flags = [...CLAUDE_MAY, "--disallowedTools", "Bash(tabmux up --private)"];
  const transcripts = await host.run({ main: [up, ...host.subagents("ada", "bob"), up], ada, bob }, flags);
  const lease = (role, index) => jsonIn(transcripts[role].results.at(index));
  assert.equal(new Set(["main", "ada", "bob"].map((role) => lease(role, 0).cdp_ws)).size, 3);
  assert.equal(lease("bob", -1).cdp_ws, lease("bob", 0).cdp_ws);
  assert.equal(lease("main", -1).cdp_ws, lease("main", 0).cdp_ws);
  assert.match(transcripts.ada.results[1], new RegExp(`Ended.*${lease("ada", 0).label}`));
  assert.match(transcripts.ada.results[2], /requires approval/);
  assert.match(transcripts.ada.results[3], /has been denied/);
  await nothingIsLeft(box);
});

test("Claude Code: the plugin alone does the same, and ask finds the MCP server's lease", async (t) => {
  const { box, host, site } = await setUp(t, ClaudeCode);
  const tool = (name, input) => [{ name: `mcp__plugin_tabmux_tabmux__${name}`, input }];
  const answered = until("the person is asked", async () => (await box.leases()).find(({ ask }) => ask), 120_000).then(async (lease) => {
    await callLocally(box, `POST /api/v1/leases/${lease.id}/answer`, { outcome: "done" });
    return lease;
  });
  const ada = [tool("browser_navigate", { url: site.origin }), tool("tabmux_status", {}), host.shell("tabmux ask help")];
  const main = [tool("browser_navigate", { url: site.origin }), ...host.subagents("ada")];
  const flags = [...CLAUDE_MAY, "mcp__plugin_tabmux_tabmux", "--plugin-dir", path.join(REPO, "plugin")];
  const transcripts = await host.run({ main, ada }, flags);
  assert.match(transcripts.ada.results[1], new RegExp(`You are subagent ${(await answered).label}`));
  assert.match(transcripts.ada.results[2], /Done/);

  await box.ok("setup", "claude");
  assert.equal(wasTold((await host.run({ main: [] }, flags)).main), 1);
});

test("Claude Code: in its sandbox the shell is sent to the MCP tools, which work", async (t) => {
  const { box, host, site } = await setUp(t, ClaudeCode, "claude");
  const main = [host.shell("tabmux up"), host.tool("browser_navigate", { url: site.origin })];
  const settings = JSON.stringify({ sandbox: { enabled: true, failIfUnavailable: true } });
  const { results } = (await host.run({ main }, [...CLAUDE_MAY, "--settings", settings])).main;
  assert.match(results[0], /Exit code 2[^]*Claude Code's sandbox[^]*browser_navigate/);
  assert.match(results[1], /Signed in as nobody/);
  await nothingIsLeft(box);
});

test("Codex: it loads a page from its sandbox, where its shell is sent to the MCP tools", async (t) => {
  const { box, host, site } = await setUp(t, Codex, "codex");
  const refusals = ["tabmux up", "tabmux run -- true", "TABMUX_HOME=$PWD/second tabmux up", "tabmux list"].map((line) => host.shell(line));
  const visit = (url) => host.tool("browser_navigate", { url });
  const subagents = twoUsers(site, visit, async () => assert.equal((await box.leases()).length, 3));
  const main = [refusals[0], visit(site.origin), ...refusals.slice(1), ...host.subagents("ada", "bob")];
  const { results } = (await host.run({ main, ...subagents }, CODEX_MAY)).main;
  assert.match(results[1], /Signed in as nobody/);
  for (const refusal of [results[0], ...results.slice(2, 5)]) {
    assert.match(refusal, /exited with code 2[^]*Codex's sandbox[^]*browser_navigate/);
    assert.doesNotMatch(refusal, /TABMUX_HOME|outside|escalat|socket/);
  }
  assert.ok(!fs.existsSync(path.join(host.project, "second")));
  await nothingIsLeft(box);

  const withNetwork = [...CODEX_MAY, "-c", "sandbox_workspace_write.network_access=true"];
  assert.match((await host.run({ main: [refusals[0]] }, withNetwork)).main.results[0], /exited with code 2[^]*sandbox/);
});

test("Codex: commands that the person lets out give two subagents two users, whose leases end with them", async (t) => {
  const { box, host, site } = await setUp(t, Codex, "codex", { default_jar: "private" });
  fs.writeFileSync(path.join(box.folder("home/.codex/rules"), "default.rules"), 'prefix_rule(pattern=["tabmux"], decision="allow")\n');
  const visit = (url) => host.shell(`tabmux run -- agent-browser open '${url}'`);
  const subagents = twoUsers(site, visit, async () => assert.equal((await box.leases()).length, 3));
  const main = [host.shell("tabmux up"), ...host.subagents("ada", "bob"), after(hasLeases(box, 1), [])];
  const transcripts = await host.run({ main, ...subagents }, [...CODEX_MAY, ...TRUSTING]);
  assert.deepEqual(Object.values(transcripts).map(wasTold), [1, 1, 1]);
  await nothingIsLeft(box);
});

test("Codex below Claude Code has a session of its own", async (t) => {
  const { box, host: claude } = await setUp(t, ClaudeCode, "claude");
  const codex = await Codex.prepare(box);
  await box.ok("setup", "codex");
  const profile = box.file("profile", "");
  codex.model.scripts.main = [codex.shell("tabmux up --json"), codex.shell("tabmux down")];
  const nested = `CLAUDE_ENV_FILE=${profile} ${[...codex.command, "--sandbox danger-full-access", ...TRUSTING].join(" ")} </dev/null`;
  const main = [claude.shell("tabmux up --json"), claude.shell(nested), claude.shell("tabmux up --json")];
  const { results } = (await claude.run({ main }, ["--allowedTools", "Bash"])).main;
  const [before, later] = [jsonIn(results[0]), jsonIn(results[2])];
  const inner = jsonIn(codex.model.transcripts.main.results[0]);
  assert.notEqual(inner.session, before.session);
  assert.notEqual(inner.owner_pid, before.owner_pid);
  assert.equal(later.cdp_ws, before.cdp_ws);
  assert.equal(fs.readFileSync(profile, "utf8"), "");
});

test("Gemini CLI: it browses by MCP and by shell, with the variables that it would strip", async (t) => {
  const { box, host, site } = await setUp(t, GeminiCli, "gemini");
  const desktop = { TABMUX_TOKEN: "unused", XAUTHORITY: "/x", DBUS_SESSION_BUS_ADDRESS: "unix:path=/none", XDG_RUNTIME_DIR: box.folder("run") };
  Object.assign(box.env, desktop);
  const hasVariables = async () => {
    const { pid } = box.descendants().find(({ command }) => command.endsWith("tabmux mcp "));
    const variables = fs.readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
    for (const [name, value] of Object.entries(desktop)) assert.ok(variables.includes(`${name}=${value}`), name);
    assert.equal(new Set((await box.leases()).map(({ session }) => session)).size, 1);
  };
  const main = [
    host.tool("browser_navigate", { url: site.signIn("ada") }),
    host.tool("tabmux_status"),
    host.shell(`tabmux run -- agent-browser open '${site.signIn("bob")}'`),
    after(hasVariables, host.shell("tabmux run -- agent-browser get title")),
  ];
  const transcript = (await host.run({ main }, ["--yolo"])).main;
  assert.equal(wasTold(transcript), 1);
  assert.match(transcript.results.join("\n"), /Signed in as ada[^]*share one browser[^]*Signed in as bob[^]*Signed in as bob/);
  await nothingIsLeft(box);
});

for (const [kind, name, flags] of [
  [ClaudeCode, "claude", CLAUDE_MAY],
  [Codex, "codex", [...CODEX_MAY.slice(2), "--sandbox", "danger-full-access"]],
  [GeminiCli, "gemini", ["--yolo"]],
]) {
  test(`nothing is left when ${name} is killed`, async (t) => {
    const { box, host, site } = await setUp(t, kind, name);
    const isBrowsing = Promise.withResolvers();
    const wait = () => new Promise(() => isBrowsing.resolve());
    // Gemini refuses a command with an address that it has read in a tool's result, so the shell comes first.
    const main = [host.shell(`tabmux run -- agent-browser open '${site.signIn("bob")}'`), host.tool("browser_navigate", { url: site.signIn("ada") }), wait];
    const session = host.start({ main }, flags);
    await Promise.race([isBrowsing.promise, session.done.then(({ stderr }) => assert.fail(stderr))]);
    assert.equal((await box.leases()).length, 2, host.model.transcripts.main.results.join("\n"));
    // Two of the hosts run below a launcher of their own.
    for (const { pid, command } of box.descendants()) {
      if (command.includes("e2e/hosts/node_modules")) process.kill(pid, "SIGKILL");
    }
    await nothingIsLeft(box);
  });
}
