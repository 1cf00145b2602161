// The agents' hooks, played with each host's payloads.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { OFFLINE_FLAGS, TABMUX, sandbox, until } from "./support/sandbox.js";

async function hook(box, event, payload, env) {
  const child = box.spawn(TABMUX, ["hook", ...[event].flat()], env);
  child.stdin.end(typeof payload === "string" || Buffer.isBuffer(payload) ? payload : JSON.stringify({ cwd: box.dir, ...payload }));
  const { code, stdout, stderr } = await child.done;
  assert.equal(code, 0, stderr);
  assert.doesNotMatch(stdout, /permissionDecision/);
  return { reply: stdout ? JSON.parse(stdout) : null, stderr };
}

const bash = (session_id, command, more) => ({ session_id, hook_event_name: "PreToolUse", tool_name: "Bash", tool_input: { command }, ...more });
const ONE = { TABMUX_GUARD_RUNNING: "1" };

test("a session's tabs are gone after session-end, and its MCP server's stay", async (t) => {
  const box = sandbox(t);
  const file = box.file("env.sh", "export KEPT=1");
  const { reply } = await hook(box, "session-start", { session_id: "s-1", hook_event_name: "SessionStart" }, { CLAUDE_ENV_FILE: file, PATH: box.folder("empty") });
  const context = reply.hookSpecificOutput.additionalContext.split("\n");
  assert.equal(context.length, 3);
  assert.match(context[2], /^`tabmux` is not on PATH here: run it as \S*\/tabmux/);
  const onPath = await hook(box, "session-start", { session_id: "s-1", hook_event_name: "SessionStart" }, { CLAUDE_ENV_FILE: file, PATH: path.dirname(TABMUX) });
  assert.equal(onPath.reply.hookSpecificOutput.additionalContext.split("\n").length, 2);
  const inShell = (command) => ["-c", `. ${file}; test "$KEPT" = 1 && exec ${TABMUX} ${command}`];
  const lease = JSON.parse(await box.output("sh", inShell("up --json")));
  await box.output("sh", inShell("up --label sub"));
  box.spawn("sh", inShell("run -- sleep 60"));
  const other = await chromium.connectOverCDP((await box.up("other")).cdp_ws);
  const page = await (await chromium.connectOverCDP(lease.cdp_ws)).contexts()[0].newPage();
  const [watcher] = other.contexts()[0].pages();
  await until("the run has its lease", async () => (await box.leases()).length === 4);

  assert.equal((await hook(box, "session-end", { session_id: "s-1", reason: "other" })).reply, null);
  await until("the tabs are gone", async () => page.isClosed() && (await box.leases()).length === 2);
  assert.deepEqual((await box.leases()).map(({ session, kind }) => `${session} ${kind}`).toSorted(), ["other up", "s-1 run"]);
  assert.equal(await watcher.evaluate("1 + 1"), 2);
  await hook(box, "session-end", { session_id: "other" });
  await box.ok("down", "s-1");
  await until("nothing is left", () => box.leftovers().length === 0);
});

test("Gemini's shell finds the session through the agent's process", async (t) => {
  const box = sandbox(t, { owner_process_names: ["gemini"] });
  const start = JSON.stringify({ session_id: "g-1", hook_event_name: "SessionStart", timestamp: "now" });
  const agent = box.file("gemini", `#!/bin/sh\necho '${start}' | ${TABMUX} hook session-start >/dev/null; ${TABMUX} up --json; true`);
  assert.equal(JSON.parse(await box.output(agent, [])).session, "g-1");
});

test("the guard names a real browser's port, and its fix works", async (t) => {
  const box = sandbox(t);
  const { chrome } = await box.json("config");
  const profile = box.folder("own");
  const flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0", ...OFFLINE_FLAGS];
  const own = box.spawn(chrome, [...flags, `--user-data-dir=${profile}`]);
  box.defer(() => own.kill() && own.done);
  const portFile = path.join(profile, "DevToolsActivePort");
  const port = await until("it listens", () => fs.existsSync(portFile) && fs.readFileSync(portFile, "utf8").split("\n")[0]);

  const command = "chromium --headless --remote-debugging-port=0";
  const calls = await Promise.all([1, 2, 3, 4].map(() => hook(box, "pre-tool", bash("s", command, { tool_use_id: "t1" }))));
  const [reply, ...more] = calls.map((call) => call.reply).filter(Boolean);
  assert.deepEqual(more, []);
  assert.match(reply.systemMessage, /^tabmux \(browser\): .*launch 1 of this session/);
  const context = reply.hookSpecificOutput.additionalContext;
  assert.ok(context.includes(`127.0.0.1:${port}`) && context.includes(`\ntabmux run -- ${command}`), context);

  box.spawn(TABMUX, ["run", "--", ...command.split(" ")]);
  await until("the launch is a lease", async () => (await box.leases()).some((lease) => lease.kind === "launch"));
});

test("each host gets the notice in its own format", async (t) => {
  const box = sandbox(t, {}, ONE);
  const script = "await chromium.launch()";
  await hook(box, "pre-tool", { session_id: "c", tool_name: "apply_patch", tool_input: { command: `*** Begin Patch\n*** Add File: a.mjs\n+${script}\n*** End Patch` } });
  assert.equal((await hook(box, "pre-tool", bash("c", ["bash", "-lc", "node a.mjs"]))).reply.hookSpecificOutput.hookEventName, "PreToolUse");

  const gemini = (hook_event_name, tool_name, tool_input) => ({ session_id: "g", timestamp: tool_name, hook_event_name, tool_name, tool_input });
  await hook(box, "pre-tool", gemini("BeforeTool", "write_file", { file_path: "b.mjs", content: script }));
  const run = ["run_shell_command", { command: "node b.mjs" }];
  assert.deepEqual(Object.keys((await hook(box, "pre-tool", gemini("BeforeTool", ...run))).reply), ["systemMessage"]);
  const after = (await hook(box, "post-tool", gemini("AfterTool", ...run))).reply.hookSpecificOutput;
  assert.equal(after.hookEventName, "AfterTool");
  assert.match(after.additionalContext, /tabmux run -- node b.mjs/);
  assert.equal((await hook(box, "post-tool", gemini("AfterTool", ...run))).reply, null);

  const cursor = { conversation_id: "u", cursor_version: "2", tool_name: "Shell", tool_input: { command: "make -j8" } };
  assert.deepEqual((await hook(box, "session-start", cursor)).reply.env, { TABMUX_SESSION: "u" });
  for (const input of [cursor, JSON.stringify(cursor).slice(0, -9)]) {
    assert.deepEqual((await hook(box, "pre-tool", input)).reply, { permission: "allow" });
  }
  assert.match((await hook(box, "post-tool", cursor)).reply.additional_context, /^tabmux \(parallel\):/);
});

test("a hook exits 0 whatever it is given", async (t) => {
  const box = sandbox(t, {}, ONE);
  const inputs = ["", "{", "[]", "null", '{"tool_name":7,"tool_input":[]}', Buffer.from([255, 0]), "[".repeat(1e5), " ".repeat(4e7)];
  for (const event of [[], "nope", ["pre-tool", "--x"], "session-start", "session-end", "subagent-start", "subagent-stop", "post-tool"]) {
    for (const input of inputs) await hook(box, event, input);
  }
  await hook(box, "pre-tool", bash("deep", "$(".repeat(1e5)));
  await hook(box, "pre-tool", bash("s", "make -j8"), { TABMUX_HOME: box.file("no-folder", "") });
  const waiting = await box.spawn(TABMUX, ["hook", "pre-tool"]).done;
  assert.deepEqual([waiting.code, waiting.stdout], [0, ""]);
  assert.equal((await box.json("status")).running, false);
});

test("the pattern file, the budget, the debug line and pruning", async (t) => {
  const box = sandbox(t);
  const env = { ...ONE, CHROME_NOTICE_DEBUG: "1", CHROME_NOTICE_PATTERNS: box.file("p.txt", "\ufeff[Launch]\r\n^kiosk\\b \r\n(\r\n[odd]\r\nx\r\n") };
  const { reply, stderr } = await hook(box, "pre-tool", bash("a", "KIOSK up"), env);
  assert.match(reply.systemMessage, /kiosk/);
  assert.match(stderr, /line 3: \( is ignored[^]*\[odd\] is not understood[^]*1 notices/);
  assert.match((await hook(box, "session-start", { session_id: "a" }, env)).reply.systemMessage, /\[odd\]/);

  const speaks = async () => (await hook(box, "pre-tool", bash("b", "firefox --headless"), { TABMUX_GUARD_RUNNING: "0", CHROME_NOTICE_BUDGET: "3" })).reply !== null;
  assert.deepEqual([await speaks(), await speaks(), await speaks(), await speaks()], [false, false, true, false]);
  assert.match(await box.ok("guard", "explain", "grep chromium.launch ."), /^Silent/);
  assert.match(await box.ok("guard", "explain", "ls | xargs -P8 gzip"), /^Notice: parallel/);

  const root = path.join(box.home, "guard");
  for (const name of fs.readdirSync(root)) fs.utimesSync(path.join(root, name), 0, 0);
  await hook(box, "session-start", { session_id: "new" });
  assert.deepEqual(fs.readdirSync(root), []);
});

test("a subagent's leases are its own, in a script too, and end when it stops or its session does", async (t) => {
  const box = sandbox(t, {}, { CLAUDE_CODE_SESSION_ID: "s" });
  const script = box.file("script.sh", `#!/bin/sh\n${TABMUX} up --label own\n`);
  const inSubagent = async (agent_id, command) => {
    const { reply } = await hook(box, "pre-tool", bash("s", command, { agent_id }));
    return box.output("sh", ["-c", reply.hookSpecificOutput.updatedInput.command]);
  };
  const labels = async () => (await box.leases()).map(({ session, label }) => label ?? session).join(" ");
  await box.ok("up");
  for (const agent of ["a", "b"]) await inSubagent(agent, `${TABMUX} up`);
  await inSubagent("c", `sh -c 'sleep 0.3; exec ${TABMUX} up' &`);
  await inSubagent("b", script);
  await box.output(TABMUX, ["up"], { CLAUDE_CODE_SESSION_ID: "", CODEX_SESSION_ID: "s", CODEX_THREAD_ID: "thread" });
  assert.equal(await labels(), "s a b c own thread");

  assert.match(await box.ok("down"), /Left 5 leases/);
  await inSubagent("a", `${TABMUX} down`);
  assert.equal(await labels(), "b c own thread");
  await hook(box, "subagent-stop", { session_id: "s" });
  await hook(box, "subagent-stop", { session_id: "s", agent_id: "b" });
  await until("its two have ended", async () => (await labels()) === "c thread");
  await hook(box, "session-end", { session_id: "s" });
  await until("all have ended", async () => (await labels()) === "");
});

test("ask finds the lease of a server that has an older session id", async (t) => {
  const box = sandbox(t, { owner_process_names: ["claude"] });
  const agent = box.file("claude", `#!/bin/sh
    CLAUDE_CODE_SESSION_ID=old ${TABMUX} run -- sleep 60 >/dev/null 2>&1 &
    until ${TABMUX} list | grep -q old; do sleep 0.1; done
    CLAUDE_CODE_SESSION_ID=new ${TABMUX} ask help --timeout 0.1; kill $!`);
  assert.match((await box.spawn(agent, []).done).stderr, /nobody answered/);
});

test("in a sandbox no daemon is started", async (t) => {
  for (const variable of ["CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_SANDBOX", "SANDBOX_RUNTIME", "CURSOR_SANDBOX"]) {
    const box = sandbox(t, {}, { [variable]: "1" });
    for (const command of ["up", "run -- true", "serve", "dashboard"]) await box.refuses(2, /sandbox[^]*MCP/, ...command.split(" "));
    assert.deepEqual(fs.readdirSync(box.home), ["config.toml"]);
  }
});
