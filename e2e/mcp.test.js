// `tabmux mcp`, with a host that the test plays.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import {
  ElicitRequestSchema,
  ListRootsRequestSchema,
  ResultSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { AccountsSite } from "./support/accounts-site.js";
import { McpHost, PLAYWRIGHT_MCP, SCRIPTED_MCP } from "./support/mcp.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";

const OWN_TOOLS = ["tabmux_status", "tabmux_login", "tabmux_ask"];

const start = (box, server, capabilities) => McpHost.start(box, [TABMUX, "mcp", "--", ...server], capabilities);
const stockLog = (box) => fs.readFileSync(path.join(box.dir, "stock.log"), "utf8");
const whoami = async (call) => JSON.parse(await call("whoami"));
const isAlive = (box, pid) => box.descendants().some((process) => process.pid === pid);
const allButDaemon = (box) => box.descendants().filter(({ command }) => !command.includes("serve --on-demand"));

async function hook(box, event, payload) {
  const child = box.spawn(TABMUX, ["hook", event]);
  child.stdin.end(JSON.stringify(payload));
  assert.equal((await child.done).stderr, "");
}

test("it offers @playwright/mcp's tools unchanged, and a session that does not browse starts nothing", async (t) => {
  const box = sandbox(t, { mcp_command: PLAYWRIGHT_MCP });
  const list = async (host) => (await host.client.request({ method: "tools/list" }, ResultSchema)).tools;
  const bare = await McpHost.start(box, PLAYWRIGHT_MCP);
  const theirs = await list(bare);
  await bare.client.close();
  const first = await McpHost.start(box, [TABMUX, "mcp"]);
  assert.deepEqual((await list(first)).slice(3), theirs);
  await first.client.close();
  await until("the first session has left nothing", () => box.descendants().length === 0);

  const second = await McpHost.start(box, [TABMUX, "mcp"]);
  assert.deepEqual(await second.toolNames(), [...OWN_TOOLS, ...theirs.map(({ name }) => name)]);
  assert.match(await second.thread("a")("tabmux_status"), /subagent a.*\n.*no browser yet/);
  assert.deepEqual(box.descendants().map(({ pid }) => pid), [second.transport.pid]);

  const withPdf = await McpHost.start(box, [TABMUX, "mcp", "--", "--caps=pdf"]);
  assert.ok((await withPdf.toolNames()).includes("browser_pdf_save"));
});

test("each caller has a jar and a server of its own in one Chrome, until its subagent stops", async (t) => {
  const box = sandbox(t);
  const site = await AccountsSite.start(box);
  const host = await start(box, PLAYWRIGHT_MCP);
  const claude = async (agent_id) => {
    const tool_use_id = `toolu_${agent_id}`;
    await hook(box, "pre-tool", { session_id: "s", agent_id, tool_use_id, tool_name: "mcp__browser__browser_navigate" });
    return host.caller({ "claudecode/toolUseId": tool_use_id });
  };
  const callers = { anon: host.caller(), main: await claude(undefined), ada: await claude("ada"), bob: host.thread("bob") };
  for (const [name, call] of Object.entries(callers)) await call("browser_navigate", { url: site.signIn(name) });
  for (const [name, call] of Object.entries(callers)) {
    assert.match(await call("browser_navigate", { url: site.origin }), new RegExp(`Signed in as ${name}`));
    assert.equal((await call("browser_tabs", { action: "list" })).match(/Signed in/g).length, 1);
  }
  assert.equal(box.chromes().length, 1);
  const held = async () => (await box.leases()).map(({ session, label, jar }) => `${session.split("-")[0]}/${label} ${jar}`);
  assert.deepEqual(await held(), ["shell/null private", "s/null private", "s/ada private", "bob/null private"]);

  assert.match(await callers.anon("tabmux_status"), /cannot tell .* apart.* share one browser/);
  assert.match((await box.tabmux(["doctor"])).stdout, /MCP callers.* test .*share one browser/);
  const status = await callers.ada("tabmux_status");
  assert.match(status, /subagent ada[^]*private/);
  assert.doesNotMatch(status, /[0-9a-f]{32}/);

  const servers = () => box.descendants().filter(({ command }) => command.includes("bin/playwright-mcp")).length;
  await until("there is a spare", () => servers() === 5);
  await hook(box, "subagent-stop", { session_id: "s", agent_id: "ada" });
  await hook(box, "subagent-stop", { session_id: "root", agent_id: "bob", turn_id: "1" });
  await until("their servers are gone", () => servers() === 3);
  assert.deepEqual(await held(), ["shell/null private", "s/null private"]);
  assert.match(await callers.ada("browser_navigate", { url: site.origin }), /Signed in as nobody/);

  await hook(box, "session-end", { session_id: "s", reason: "clear" });
  await hook(box, "pre-tool", { session_id: "next", tool_use_id: "toolu_next", tool_name: "mcp__browser__browser_snapshot" });
  assert.match(await host.caller({ "claudecode/toolUseId": "toolu_next" })("browser_snapshot"), /Signed in as main/);

  await host.client.close();
  await until("nothing is left", () => allButDaemon(box).length === 0);
});

test("a browser outlives the daemon, and one that was closed is replaced", async (t) => {
  const box = sandbox(t);
  const site = await AccountsSite.start(box);
  const call = (await start(box, PLAYWRIGHT_MCP)).thread("a");
  const title = () => call("browser_navigate", { url: site.origin }).catch(() => "");
  await call("browser_navigate", { url: site.signIn("ada") });
  await box.ok("stop", "--keep-browsers");
  await until("it has its login again", async () => (await title()).includes("Signed in as ada"));
  process.kill((await box.json("status")).pid, "SIGKILL");
  await until("it has its login again", async () => (await title()).includes("Signed in as ada"));
  await box.ok("stop");
  assert.match(await call("browser_navigate", { url: site.origin }), /Signed in as nobody/);
});

test("progress, cancellation, images, roots, elicitation and new tools pass through", async (t) => {
  const box = sandbox(t);
  const host = await start(box, [...SCRIPTED_MCP, "{cdp}"], { roots: { listChanged: true }, elicitation: {} });
  const { client } = host;
  assert.match(client.getInstructions(), /tabmux_login[^]*Mind the step/);
  client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///work" }] }));
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => ({ action: "accept", content: { to: params.message } }));
  const [a, b] = [host.thread("a"), host.thread("b")];
  const own = await whoami(a);
  assert.deepEqual(own.args, [own.cdp]);
  assert.notEqual((await whoami(b)).cdp, own.cdp);

  // Both servers use the same ids for their own requests.
  const elicit = (call, message) =>
    call("askHost", { method: "elicitation/create", params: { message, requestedSchema: { type: "object", properties: {} } } });
  const answers = await Promise.all([elicit(a, "a"), elicit(b, "b")]);
  assert.deepEqual(answers.map((answer) => JSON.parse(answer).content.to), ["a", "b"]);
  assert.match(await a("askHost", { method: "roots/list" }), /file:\/\/\/work/);
  await client.sendRootsListChanged();
  await until("both hear of new roots", () => stockLog(box).match(/roots\/list_changed/g)?.length === 2);

  const picture = await client.callTool({ name: "picture", _meta: { threadId: "a", sessionId: "root" } });
  assert.equal(picture.content[0].data.length, 4e6);
  assert.deepEqual(picture.novel, [1]);

  const stopping = new AbortController();
  const progress = Promise.withResolvers();
  const waiting = a("wait", {}, { signal: stopping.signal, onprogress: progress.resolve });
  assert.equal((await progress.promise).progress, own.pid);
  assert.equal((await whoami(a)).pid, own.pid);
  stopping.abort();
  await assert.rejects(waiting);
  await until("the server hears of it", () => stockLog(box).includes("notifications/cancelled"));

  assert.ok(!(await host.toolNames()).includes("added"));
  const changed = new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve));
  await a("addTool");
  await changed;
  assert.ok((await host.toolNames()).includes("added"));
  assert.ok(!(await (await start(box, [...SCRIPTED_MCP, "{cdp}"])).toolNames()).includes("added"));
});

test("a server that crashes or hangs holds up nobody else, and is started again on its lease", async (t) => {
  const box = sandbox(t);
  const host = await start(box, SCRIPTED_MCP);
  const [a, b] = [host.thread("a"), host.thread("b")];
  const [first, neighbour] = [await whoami(a), await whoami(b)];
  const child = Number(await a("startChild"));
  await assert.rejects(a("crash"), /stopped during this call[^]*out of cheese[^]*starts it again/);
  const second = await whoami(a);
  assert.notEqual(second.pid, first.pid);
  assert.equal(second.cdp, first.cdp);
  await until("what it had started is gone", () => !isAlive(box, child));

  process.kill(second.pid, "SIGSTOP");
  const unanswered = a("whoami", { filler: "x".repeat(1e6) }, { timeout: 500 });
  assert.deepEqual(await whoami(b), neighbour);
  await assert.rejects(unanswered, /timed out/);
  await until("it is given up", () => host.stderr.includes("stopped answering"));
  assert.equal((await whoami(a)).cdp, first.cdp);
  await until("the stopped one is gone", () => !isAlive(box, second.pid));
  assert.equal((await box.leases()).length, 2);
});

test("servers and leases end when their caller is idle, and when tabmux is killed", async (t) => {
  const box = sandbox(t, { idle_minutes: 0.03, linger_seconds: 0 });
  const idle = await start(box, SCRIPTED_MCP);
  const { pid } = await whoami(idle.thread("a"));
  await until("the idle one is gone", async () => !isAlive(box, pid) && (await box.leases()).length === 0);
  await idle.client.close();

  box.configure({ linger_seconds: 0 });
  const host = await start(box, ["sh", "-c", `${SCRIPTED_MCP.join(" ")}; true`]);
  await host.thread("a")("startChild");
  process.kill((await whoami(host.thread("b"))).pid, "SIGSTOP");
  process.kill(host.transport.pid, "SIGKILL");
  await until("nothing is left", async () => allButDaemon(box).length === 0 && (await box.leases()).length === 0);
});

test("a server that cannot start says how to mend that, and its tools come once it can", async (t) => {
  const box = sandbox(t);
  const { PATH } = box.env;
  box.env.PATH = box.folder("bin");
  const withoutNode = await McpHost.start(box, [TABMUX, "mcp"]);
  assert.deepEqual(await withoutNode.toolNames(), OWN_TOOLS);
  await assert.rejects(withoutNode.caller()("tabmux_status"), /npx[^]*Install Node.js/);
  assert.match((await withoutNode.client.listTools()).tools[0].description, /Install Node.js/);

  box.env = { ...box.env, PATH, npm_config_registry: "http://127.0.0.1:1", npm_config_fetch_retries: "0" };
  const offline = await McpHost.start(box, [TABMUX, "mcp"]);
  await assert.rejects(offline.caller()("browser_navigate", { url: "about:blank" }), /ECONNREFUSED[^]*Connect to the network/);

  const later = await start(box, [path.join(box.dir, "later")]);
  assert.deepEqual(await later.toolNames(), OWN_TOOLS);
  box.file("later", `#!/bin/sh\nexec ${SCRIPTED_MCP.join(" ")}`);
  await later.caller()("tabmux_status");
  assert.ok((await later.toolNames()).includes("whoami"));
});

test("a stock server's flags work, or are refused by name", async (t) => {
  const box = sandbox(t);
  const site = await AccountsSite.start(box);
  const cookies = [{ name: "user", value: "stored", domain: "localhost", path: "/", expires: -1, httpOnly: false, secure: false, sameSite: "Lax" }];
  const state = box.file("state.json", JSON.stringify({ cookies, origins: [] }));
  const flags = ["--viewport-size=500x400", "--user-agent", "Tester", "--storage-state", state, "--headless"];
  const call = (await start(box, [...PLAYWRIGHT_MCP, ...flags])).caller();
  assert.match(await call("browser_navigate", { url: site.origin }), /Signed in as stored/);
  assert.match(await call("browser_evaluate", { function: "() => [innerWidth, navigator.userAgent].join()" }), /500,Tester/);

  const phone = (await start(box, [...PLAYWRIGHT_MCP, "--device", "Pixel 7"])).caller();
  assert.match(await phone("browser_evaluate", { function: "() => navigator.userAgent" }), /Pixel 7/);

  await box.refuses(1, /--browser firefox.*nor can --user-data-dir/, "mcp", "--", "playwright-mcp", "--browser", "firefox", "--user-data-dir=x");
  await box.refuses(1, /--autoConnect[^]*--browser mine/, "mcp", "--", "chrome-devtools-mcp", "--autoConnect");
  const underRun = await box.tabmux(["run", "--", "playwright-mcp", "--device=x", "--help"]);
  assert.match(underRun.stderr, /ignores --device.*tabmux mcp/);
});

test("chrome-devtools-mcp works, with no flag", async (t) => {
  const box = sandbox(t);
  const site = await AccountsSite.start(box);
  const host = await start(box, ["chrome-devtools-mcp", "--no-performance-crux"]);
  for (const name of ["ada", "bob"]) await host.thread(name)("new_page", { url: site.signIn(name) });
  for (const name of ["ada", "bob"]) {
    const pages = await host.thread(name)("new_page", { url: site.origin });
    assert.deepEqual(pages.match(/Signed in as \w+/g), [`Signed in as ${name}`, `Signed in as ${name}`]);
  }
  assert.deepEqual((await box.leases()).map(({ connections }) => connections), [1, 1]);
});

test("lines that are no messages get an error, and the session goes on", async (t) => {
  const box = sandbox(t);
  const child = box.spawn(TABMUX, ["mcp", "--", ...SCRIPTED_MCP]);
  child.stdin.end(['{"jsonrpc":"2.0","id":"d","method":"server/discover"}', "", "[1]", "{", '{"jsonrpc":"2.0","id":1,"method":"ping"}', ""].join("\r\n"));
  const { stdout, code } = await child.done;
  const replies = stdout.trim().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual(replies.map(({ id, error }) => `${id} ${error?.code}`).toSorted(), ["1 undefined", "d -32601", "null -32700", "null -32700"]);
  assert.equal(code, 0);
});

test("a host may leave just after it has given up on a call", async (t) => {
  const box = sandbox(t);
  const host = await start(box, SCRIPTED_MCP);
  await whoami(host.caller());
  await assert.rejects(host.caller({})("wait", {}, { timeout: 100 }), /timed out/);
  await host.client.close();
  assert.doesNotMatch(host.stderr, /panicked/);
});
