// A rule that is misspelt or damaged never gives more than was meant, and the log shows no secret.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { caller } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { signIn } from "./support/everyday.js";
import { OFFLINE_FLAGS, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

test("every /api/v1 route refuses an unknown field by name, and BrowserHost's routes ignore one", async (t) => {
  const box = sandbox(t);
  const { id } = await box.up("resident");
  const call = caller((await box.json("status")).url, (await box.ok("token")).trim());
  const cases = [
    ["POST /api/v1/leases", { session: "s", onlyy: ["shop.test"] }, /"onlyy".*"only"/],
    ["POST /api/v1/leases", { session: "s", private: true }, /"private".*"jar"/],
    ["POST /api/v1/tokens", { name: "t", onyl: ["shop.test"] }, /"onyl".*"only"/],
    ["POST /api/v1/down", { all: true, sesion: "other" }, /"sesion".*"session"/],
    ["POST /api/v1/logins", { session: "resident", sites: ["shop.test"], form: "Work" }, /"form".*"from"/],
    [`POST /api/v1/leases/${id}/ask`, { message: "help", timeout_second: 1 }, /"timeout_second".*"timeout_seconds"/],
    ["GET /api/v1/browsers/default/log?snice=1", undefined, /"snice".*"since"/],
  ];
  for (const [line, body, complaint] of cases) {
    const reply = await call(line, body);
    assert.equal(reply.status, 400, line);
    assert.match(reply.body.error, complaint);
  }
  const { paths } = (await call("GET /api/openapi.json")).body;
  const posts = Object.keys(paths).filter((route) => route.startsWith("/api/v1/") && paths[route].post);
  assert.ok(posts.length >= 7, String(posts));
  for (const route of posts) {
    const reply = await call(`POST ${route.replace("{id}", id)}`, { unheard_of: 1 });
    assert.deepEqual([route, reply.status, /unheard_of/.test(reply.body.error)], [route, 400, true]);
  }
  assert.deepEqual((await box.leases()).map(({ session }) => session), ["resident"]);
  assert.deepEqual((await call("GET /api/v1/tokens")).body, []);
  assert.ok((await call("POST /api/sessions?x=1", { name: "work", unheard_of: 1 })).status < 300);
});

test("no login is copied while a site rule is misspelt or misplaced", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  await signIn(box, OFFLINE_FLAGS, [`${site.origin}/login`]);
  const file = path.join(box.home, "config.toml");
  const sound = fs.readFileSync(file, "utf8");
  await box.up("standing", "--private");
  const faults = [
    ['denied_site = ["bank.test"]', /"denied_site".*"denied_sites"/],
    ['Denied-Sites = ["bank.test"]\r\n', /"denied_sites"/],
    ['[accounts.work]\ndenied_sites = ["bank.test"]', /denied_sites/],
  ];
  for (const [lines, complaint] of faults) {
    fs.writeFileSync(file, sound + lines);
    for (const command of [["up", "--session", "new", "--sites", "127.0.0.1"], ["logins", "add", "127.0.0.1", "--session", "standing"]]) {
      const { code, stderr } = await box.tabmux(command);
      assert.notEqual(code, 0, lines);
      assert.match(stderr, complaint);
    }
  }
  assert.ok(!(await box.events()).some(({ event }) => event === "login"));
  fs.writeFileSync(file, `${sound}denied_sites = ["bank.test"]`);
  assert.equal((await box.up("new", "--sites", "127.0.0.1")).logins[0].copied, 1);
});

test("a damaged row is restored with its fence, or set aside, and the other leases stay", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const fenced = await box.up("fenced", "--only", "shop.test");
  const other = await box.up("other");
  async function damage(...files) {
    await box.ok("stop", "--keep-browsers");
    for (const file of files) {
      // The daemon may still be closing the file.
      const state = new DatabaseSync(path.join(box.home, file), { timeout: 10_000 });
      // One bit of the key differs, and the record is still valid JSON.
      state.prepare(`UPDATE leases SET record = replace(record, '"only"', '"onlx"') WHERE id = ?`).run(fenced.id);
      state.close();
    }
  }

  await damage("state.db");
  assert.deepEqual((await box.leases()).map(({ only }) => only), [["shop.test"], []]);
  await assert.rejects((await Cdp.connect(box, fenced.cdp_ws)).open(site.url("page", "fenced")), /outside this lease's fence/);

  await damage("state.db", "state.copy.db");
  assert.deepEqual((await box.leases()).map(({ session }) => session), ["other"]);
  await assert.rejects(Cdp.connect(box, fenced.cdp_ws));
  assert.equal((await (await Cdp.connect(box, other.cdp_ws)).targets()).length, 1);
  const repairs = (await box.events()).filter(({ table }) => table === "leases");
  assert.deepEqual(repairs.map(({ event }) => event), ["row-restored", "row-set-aside"]);
  assert.match(fs.readFileSync(path.join(box.home, "state.set-aside.jsonl"), "utf8"), /onlx/);
});

test("at trace the log has each method with its direction and time, and no parameter, result or secret", async (t) => {
  const box = sandbox(t, {}, { TABMUX_LOG: "Trace" });
  const site = await Site.start(box);
  await signIn(box, OFFLINE_FLAGS, [`${site.origin}/login`]);
  const lease = await box.up("agent", "--sites", "127.0.0.1");
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const { session } = await cdp.open(site.url("page", "hush-address"));
  assert.equal(await cdp.evaluate(session, "'hush-' + 'result'"), "hush-result");
  await cdp.attempt("Target.attachToTarget", { targetId: "hush-target" });
  await fetch(`${lease.cdp_http}/json/version`);
  const token = (await box.ok("token")).trim();
  await caller((await box.json("status")).url)(`GET /api/v1/status?token=${token}`);
  await box.ok("stop");

  const file = path.join(box.home, "daemon.log");
  const log = await until("the log is written", () => /multiplexer is shut/.test(fs.readFileSync(file, "utf8")) && fs.readFileSync(file, "utf8"));
  assert.match(log, /lease\{.*connection\{.*direction="client>mux" method="Runtime.evaluate"/);
  assert.match(log, /browser\{.*direction="chrome>mux" method="Runtime.evaluate" .*took=/);
  for (const secret of ["hush", lease.cdp_ws.slice(-32), token]) assert.ok(!log.includes(secret), secret);

  const { code, stderr } = await box.tabmux(["up"], { TABMUX_LOG: "verbose" });
  assert.equal(code, 1);
  assert.match(stderr, /bad TABMUX_LOG.*"verbose"/);
});

test("a request that has waited in the queue gets only what is allowed when its turn comes", async (t) => {
  const box = sandbox(t, { max_leases: 1 });
  await box.up("resident");
  const { url } = await box.json("status");
  const admin = caller(url, (await box.ok("token")).trim());
  for (const grant of [["--only", "shop.test"], []]) {
    const { token } = await box.json("token", "create", "ci");
    const waiting = caller(url, token)("POST /api/v1/leases", { session: "remote", wait_seconds: 60 });
    await until("it waits", async () => /^tabmux_waiting 1/m.test((await admin("GET /metrics")).body));
    await box.ok("token", "revoke", "ci");
    await box.ok("token", "create", "ci", ...grant);
    await box.ok("down", "resident");
    assert.ok([403, 409].includes((await waiting).status));
    assert.deepEqual(await box.leases(), []);
    await box.ok("token", "revoke", "ci");
    await box.up("resident");
  }
});
