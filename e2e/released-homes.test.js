// A home that a released tabmux wrote opens whole.
//
// Each folder in released-homes/ was written by the release that it is named for, and is never made again. The JSON
// file beside it has what that release told of it. The state file is kept as SQL, with @HOME@ for the home's path.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { caller } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { sandbox } from "./support/sandbox.js";

/** Chrome counts microseconds from the year 1601. */
const chromeTime = (milliseconds) => (BigInt(milliseconds) + 11_644_473_600_000n) * 1000n;

function install(box, release) {
  const folder = path.join(import.meta.dirname, "released-homes", release);
  const config = path.join(box.home, "config.toml");
  const thisMachinesChrome = fs.readFileSync(config, "utf8").match(/^chrome.*\n/gm).join("");
  fs.cpSync(folder, box.home, { recursive: true });
  fs.writeFileSync(config, thisMachinesChrome + fs.readFileSync(config, "utf8"));
  fs.chmodSync(path.join(box.home, "admin-token"), 0o600);

  const state = new DatabaseSync(path.join(box.home, "state.db"));
  state.exec(fs.readFileSync(path.join(folder, "state.sql"), "utf8").replaceAll("@HOME@", box.home));
  state.close();
  // No cookie lasts longer than 400 days.
  const cookies = new DatabaseSync(path.join(box.home, "profiles/work/Default/Cookies"));
  cookies.prepare("UPDATE cookies SET creation_utc = ?, expires_utc = ?").run(chromeTime(Date.now()), chromeTime(Date.now() + 86_400_000));
  cookies.close();
  return { ...JSON.parse(fs.readFileSync(`${folder}.json`, "utf8")), events: fs.readFileSync(path.join(folder, "events.jsonl"), "utf8") };
}

test("a home of 0c3ffa0 has its leases, config, events, kept profile and tokens", async (t) => {
  const box = sandbox(t);
  const told = install(box, "0c3ffa0");

  const leases = await box.leases();
  assert.equal(leases.length, told.leases.length);
  for (const old of told.leases) {
    // Its Chrome has gone, and its tabs and clients with that.
    const now = { ...leases.find(({ id }) => id === old.id), tabs: old.tabs, connections: old.connections, idle_seconds: old.idle_seconds };
    assert.partialDeepStrictEqual(now, old);
  }

  const { code, stdout, stderr } = await box.tabmux(["config", "--json"]);
  assert.deepEqual([code, stderr], [0, ""]);
  assert.partialDeepStrictEqual(JSON.parse(stdout), { idle_minutes: 90, linger_seconds: 30.5, denied_sites: ["bank.test"], accounts: { side: { badge: "S2" } } });

  const oldEvents = told.events.trim().split("\n").map((line) => JSON.parse(line));
  const events = await box.events();
  assert.deepEqual(events.slice(0, oldEvents.length), oldEvents);
  assert.ok(!events.some(({ event }) => event.startsWith("row-")));
  assert.match(await box.ok("events"), /token-create.*ci/);

  const { url } = await box.json("status");
  const connect = (session) => Cdp.connect(box, `${url.replace("http", "ws")}/devtools/browser/${told.secrets[session]}`);
  const { cookies } = await (await connect("worker")).send("Storage.getCookies");
  assert.deepEqual(cookies.map(({ domain, value }) => [domain, value]), [["shop.test", "kept"]]);
  await assert.rejects((await connect("fenced")).open("http://bank.test/"), /outside this lease's fence/);

  assert.equal((await box.ok("token")).trim(), told.admin);
  assert.deepEqual(await box.json("token", "list"), told.tokens);
  const { body } = await caller(url, told.token)("POST /api/v1/leases", { session: "remote" });
  assert.deepEqual([body.id, body.only], [4, ["shop.test"]]);
});
