// Telling agents apart in `tabmux list`, and stopping one so that it stays stopped.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { agentAt } from "./support/dashboard.js";
import { McpHost, PLAYWRIGHT_MCP } from "./support/mcp.js";
import { REPO, TABMUX, sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";

const sessions = async (box) => (await box.leases()).map(({ session }) => session);

test("list tells agents apart, with no help from them", async (t) => {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  const up = async (variables, folder) => JSON.parse((await box.spawn(TABMUX, ["up", "--private", "--json"], variables, box.folder(folder)).done).stdout);
  const hungry = await agentAt(box, await up({ CLAUDE_CODE_SESSION_ID: "one" }, "home/shop"), `${shop.origin}/cart?token=secret`);
  const crashed = await agentAt(box, await up({ CODEX_THREAD_ID: "two" }, "home/blog"), `${shop.origin}/account`);
  const stuck = await agentAt(box, await box.up("three", "--private"), `${shop.origin}/form`);
  const spinning = await agentAt(box, await box.up("four", "--private"), `${shop.origin}/files`);
  await hungry.cdp.send("Target.createTarget", { url: `${shop.origin}/popup` });
  await hungry.evaluate("window.hoard = new Uint8Array(200e6).fill(1), 0");
  void crashed.cdp.attempt("Page.navigate", { url: "chrome://crash" }, crashed.session);
  await stuck.cdp.send("Page.enable", {}, stuck.session);
  await stuck.evaluate("void setTimeout(alert)");
  await spinning.evaluate("void setTimeout(() => { for (;;); })");
  box.spawn(TABMUX, ["ask", "Which size?", "--session", "one"]);

  const text = await until("every trouble shows", async () => {
    const listed = await box.ok("list");
    return ["asking", "crashed", "dialog", "unresponsive"].every((state) => listed.includes(state)) && listed;
  });
  assert.match(text, /one +claude +~\/shop +asking .* (19|2\d)\d MB .*\/cart [^]*one asks: Which size\?/);
  assert.match(text, /two +codex +~\/blog +crashed /);
  assert.match(text, /three .* dialog .*\/form [^]*four .* unresponsive /);
  assert.doesNotMatch(JSON.stringify(await box.leases()), /secret/);
});

test("a script is one row, and ending that row ends its launches", async (t) => {
  const box = sandbox(t);
  const script = `const { chromium } = await import("${REPO}/node_modules/playwright-core/index.mjs");
    const browser = await chromium.launch();
    const page = await browser.newPage();
    await page.evaluate("new Promise(() => {})").catch((error) => console.log(error.message));
    await chromium.launch().then((again) => again.close(), (error) => console.log(error.message));`;
  const run = box.spawn(TABMUX, ["run", "--session", "script", "--", process.execPath, "--input-type=module", "-e", script]);
  await until("it waits in its page", async () => (await box.leases()).some((lease) => lease.tabs) && (await box.browsers()).length > 1);
  const launched = (await box.browsers()).find((browser) => browser.pid).name;
  await until("its call is under way", async () => (await box.ok("log", launched)).includes("Runtime.evaluate"));
  const rows = (await box.ok("list")).match(/^ +\d+ +script .*/gm);
  assert.equal(rows.length, 1);
  await box.ok("down", rows[0].trim().split(" ")[0]);
  assert.match((await run.done).stdout, /a person stopped this session's browser[^]*so it gets no other/);
  assert.deepEqual(await box.leases(), []);
});

test("down takes an id or the start of a name, and the agent learns why", async (t) => {
  const box = sandbox(t);
  const [first] = [await box.up("agent-1"), await box.up("agent-10"), await box.up("3f2a-77"), await box.up("3f9c-01")];
  const cdp = await Cdp.connect(box, first.cdp_ws);
  await box.refuses(1, /ambiguous.*3f2a-77, 3f9c-01/, "down", "3f");
  await box.ok("down", "3F2");
  await box.ok("down", String(first.id));
  assert.match((await cdp.closed).reason, /a person stopped/);
  assert.match(await (await fetch(`${first.cdp_http}/json/version`)).text(), /a person stopped/);

  for (const again of ["agent-1", "3"]) assert.match(await box.ok("down", again), /No lease to end/);
  assert.deepEqual(await sessions(box), ["agent-10", "3f9c-01"]);
  assert.match((await box.up("agent-1")).notices.join(), /a person stopped/);
  await box.ok("down", "agent-1");
  assert.deepEqual((await box.up("agent-1")).notices, []);
  const ends = (await box.events()).filter(({ event, session }) => event === "lease-end" && session === "agent-1");
  assert.deepEqual(ends.map((end) => end.by_person), [true, undefined]);
});

test("a blocked session gets no lease until it is unblocked", async (t) => {
  const box = sandbox(t);
  let { url, admin } = await serve(box);
  const token = (await box.json("token", "create", "ci", "--browsers", "work,default")).token;
  const dial = (query) => Cdp.connect(box, `${url.replace("http", "ws")}/cdp?${query}&token=${token}`);
  await box.up("bystander");

  await t.test("by up, run and its subagents", async () => {
    const browser = await chromium.connectOverCDP((await box.up("rogue-42")).cdp_ws);
    const [page] = browser.contexts()[0].pages();
    const waiting = assert.rejects(page.evaluate("new Promise(() => {})"), /a person stopped/);
    const subagent = { session: "thread", subagent: { id: "thread", parent: "rogue-42" } };
    await caller(url, admin)("POST /api/v1/leases", subagent);
    assert.match(await box.ok("block", "rogue"), /Session rogue-42 is blocked/);
    await waiting;
    assert.deepEqual(await sessions(box), ["bystander"]);
    await box.refuses(2, /a person stopped session rogue-42/, "up", "--session", "ROGUE-42", "--label", "again");
    await box.refuses(2, /a person stopped/, "run", "--session", "rogue-42", "--", "true");
    assert.equal((await caller(url, admin)("POST /api/v1/leases", subagent)).status, 424);
    assert.equal((await caller(url, token)("DELETE /api/v1/blocks/rogue-42")).status, 403);
    assert.equal((await caller(url, token)("POST /api/v1/blocks", { session: "bystander" })).status, 403);
  });

  await t.test("by dialling", async () => {
    const connections = [await dial("session=work"), await dial("browser=default&who=crawler")];
    await box.ok("block", "work");
    await box.refuses(0, /all that dial browser default as token:ci with who=crawler/, "block", "port-");
    for (const { closed } of connections) assert.match((await closed).reason, /a person stopped/);
    await assert.rejects(dial("session=work"), /424/);
    await assert.rejects(dial("browser=default&who=crawler"), /424/);
    await dial("browser=default&who=another");
  });

  await t.test("after a restart, or with a file that cannot be read", async () => {
    await box.ok("stop");
    assert.match(await box.ok("list"), /Session rogue-42 is blocked/);
    await box.ok("stop");
    const file = `${box.home}/blocks.json`;
    const stored = fs.readFileSync(file);
    fs.writeFileSync(file, stored.subarray(0, 50));
    ({ url } = await serve(box));
    await box.refuses(1, /cannot tell which sessions are blocked[^]*delete it/, "up", "--session", "rogue-42");
    fs.writeFileSync(file, stored);
    await box.refuses(2, /a person stopped/, "up", "--session", "rogue-42");
    await assert.rejects(dial("browser=default&who=crawler"), /424/);
    assert.match(await box.ok("unblock", "rogue"), /rogue-42 can take leases again/);
    await box.up("rogue-42");
  });
});

test("a model behind `tabmux mcp` is told that a person has stopped it", async (t) => {
  const box = sandbox(t);
  const call = (await McpHost.start(box, [TABMUX, "mcp", "--session", "model", "--", ...PLAYWRIGHT_MCP])).caller();
  const navigate = () => call("browser_navigate", { url: "about:blank" });
  const isToldSo = (pattern) => until("it is told", () => navigate().then(() => assert.fail("it went on"), (error) => pattern.test(error)));
  await navigate();
  await box.ok("down", "mod");
  await isToldSo(/a person stopped this session's last lease/);
  await navigate();
  await box.ok("block", "model");
  await isToldSo(/a person stopped session model and blocked it/);
});
