// The person's agreement to a login, in the agent's host and in the dashboard. SHOTS names a folder for a picture.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { chromium } from "playwright-core";
import { AccountsSite } from "./support/accounts-site.js";
import { callLocally } from "./support/api.js";
import { signIn } from "./support/everyday.js";
import { McpHost, PLAYWRIGHT_MCP } from "./support/mcp.js";
import { OFFLINE_FLAGS, TABMUX, sandbox, until } from "./support/sandbox.js";

const SITES = { sites: ["localhost"] };

async function setUp(t, config) {
  const box = sandbox(t, config);
  const site = await AccountsSite.start(box);
  await signIn(box, OFFLINE_FLAGS, [site.signIn("person")]);
  const userOf = async (call) => /Signed in as (\w+)/.exec(await call("browser_navigate", { url: site.origin }))[1];
  return { box, userOf };
}

const asking = (box) => until("the person is asked", async () => (await box.leases()).find(({ ask }) => ask));

async function answer(box, outcome, note) {
  const lease = await asking(box);
  assert.equal((await callLocally(box, `POST /api/v1/leases/${lease.id}/answer`, { outcome, note })).status, 200);
  return lease.ask;
}

test("a login is copied only when the person accepts the host's form, and only for that caller", async (t) => {
  const { box, userOf } = await setUp(t, { denied_sites: ["bank.test"] });
  // With this flag the pages are in a context that the server has made.
  const host = await McpHost.start(box, [TABMUX, "mcp", "--", ...PLAYWRIGHT_MCP, "--viewport-size=900x700"], { elicitation: {} });
  const questions = [];
  const answers = [{ action: "decline" }, { action: "cancel" }, { action: "accept", content: { allow: false } }];
  host.client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    questions.push(params.message);
    return answers.shift() ?? { action: "accept", content: { allow: true } };
  });
  const [a, b] = [host.thread("a"), host.thread("b")];
  await assert.rejects(a("tabmux_login", { sites: ["bank.test"] }), /denied_sites/);
  assert.deepEqual(questions, []);
  for (let left = answers.length; left > 0; left--) {
    await assert.rejects(a("tabmux_login", { ...SITES, consent: "given", confirmed: true }), /did not agree/);
  }
  assert.equal(await userOf(a), "nobody");

  assert.match(await a("tabmux_login", SITES), /localhost: cookies copied: 1/);
  assert.match(questions.at(-1), /subagent a act as you on localhost/);
  assert.deepEqual([await userOf(a), await userOf(b)], ["person", "nobody"]);
  assert.match(await a("tabmux_status"), /login for localhost/);
});

test("a host with no forms leaves the question to the dashboard, and the model gets no link", async (t) => {
  const { box, userOf } = await setUp(t);
  const call = (await McpHost.start(box, [TABMUX, "mcp", "--", ...PLAYWRIGHT_MCP])).thread("reviewer");

  const help = call("tabmux_ask", { message: "May I have your login for localhost?" });
  assert.equal((await answer(box, "done", "yes")).is_consent, false);
  assert.equal(await help, "Done, with the note: yes");
  assert.equal(await userOf(call), "nobody");

  const stopping = new AbortController();
  const withdrawn = call("tabmux_login", SITES, { signal: stopping.signal });
  await asking(box);
  stopping.abort();
  await assert.rejects(withdrawn);
  await until("the question is withdrawn", async () => !(await box.leases())[0].ask);

  const browser = await chromium.launch({ executablePath: (await box.json("config")).chrome, args: OFFLINE_FLAGS, env: box.env });
  box.defer(() => browser.close());
  const page = await browser.newPage();
  await page.goto((await callLocally(box, "POST /api/v1/dashboard")).body.url);
  const refused = assert.rejects(call("tabmux_login", SITES), (error) => /person refused/.test(error) && !/http/.test(error));
  await page.getByText("reviewer asks: May it act as you on localhost?").waitFor();
  if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/consent.png` });
  await page.getByRole("button", { name: "Refuse" }).click();
  await refused;
  assert.equal(await userOf(call), "nobody");
  const allowed = call("tabmux_login", SITES);
  await page.getByRole("button", { name: "Allow" }).click();
  await allowed;
  assert.equal(await userOf(call), "person");
});

test("confirm_logins reaches the commands too, or nothing", async (t) => {
  const { box, userOf } = await setUp(t, { confirm_logins: "always" });
  const refused = box.tabmux(["up", "--session", "s", "--sites", "localhost"]);
  assert.equal((await answer(box, "declined")).is_consent, true);
  assert.equal((await refused).code, 2);
  assert.deepEqual(await box.leases(), []);

  const cutShort = box.spawn(TABMUX, ["up", "--session", "s", "--sites", "localhost"]);
  const { id } = await asking(box);
  cutShort.kill();
  const stale = await callLocally(box, `POST /api/v1/leases/${id}/answer`, { outcome: "done", question: "Please sign in" });
  assert.equal(stale.status, 409);
  const allowed = box.spawn(TABMUX, ["up", "--session", "s", "--sites", "localhost"]);
  let said = "";
  allowed.stderr.on("data", (data) => (said += data));
  await until("it says what it waits for", () => said.includes("agree to the login, in `tabmux dashboard`"));
  await answer(box, "done");
  assert.match((await allowed.done).stdout, /copied 1 cookie/);
  assert.doesNotMatch(said, /#ask=/);
  const again = box.tabmux(["logins", "add", "localhost", "--session", "s"]);
  await answer(box, "declined");
  assert.equal((await again).code, 2);

  box.configure({ confirm_logins: "never" });
  const unasked = (await McpHost.start(box, [TABMUX, "mcp", "--", ...PLAYWRIGHT_MCP])).caller();
  await unasked("tabmux_login", SITES);
  assert.equal(await userOf(unasked), "person");

  box.configure({});
  const byFlag = await McpHost.start(box, [TABMUX, "mcp", "--sites", "localhost", "--", ...PLAYWRIGHT_MCP]);
  assert.deepEqual([await userOf(byFlag.thread("a")), await userOf(byFlag.thread("b"))], ["person", "person"]);
});
