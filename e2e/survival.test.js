// Damage, overload, and a Chrome that hangs.
// Needs: root
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Cdp } from "./support/cdp.js";
import { AS_ROOT, TABMUX, sandbox, until } from "./support/sandbox.js";

async function marked(box, ...flags) {
  const lease = await box.up("s", ...flags);
  const page = async () => {
    const cdp = await Cdp.connect(box, lease.cdp_ws);
    const session = await cdp.attach((await cdp.targets())[0].targetId);
    return { cdp, run: (expression) => cdp.evaluate(session, expression) };
  };
  const first = await page();
  await first.run("window.mark = 42");
  return { ...first, lease, page, isIntact: async () => assert.equal(await (await page()).run("mark"), 42) };
}

async function killDaemon(box) {
  process.kill((await box.json("status")).pid, "SIGKILL");
  await until("it is dead", async () => !(await box.json("status")).running);
}

// Both mostly wait.
describe("hangs", { concurrency: true }, () => {
  test("a hung Chrome fails its calls, and a crash loop is slowed", async (t) => {
    const box = sandbox(t);
    const { run, lease } = await marked(box);
    process.kill(box.chromes()[0].pid, "SIGSTOP");
    await assert.rejects(run("1"), /tabmux: Chrome stopped answering/);
    const refusal = await until("a start is refused", async () => {
      const response = await fetch(`${lease.cdp_http}/json/version`);
      if (!response.ok) return response.text();
      const cdp = await Cdp.connect(box, lease.cdp_ws);
      process.kill(box.chromes()[0].pid, "SIGKILL");
      await cdp.closed;
    }, 90_000);
    assert.match(refusal, /died \d times.*Try again in \d+ seconds/);
    await until("it starts again", () => Cdp.connect(box, lease.cdp_ws).catch(() => sleep(300)));
  });

  test("a command says that a frozen daemon does not answer, and gives up", async (t) => {
    const box = sandbox(t);
    const { isIntact } = await marked(box);
    const { pid } = await box.json("status");
    process.kill(pid, "SIGSTOP");
    await box.refuses(1, /waiting for the daemon[^]*answered nothing for 30 seconds\n.*Kill it/, "list").finally(() => process.kill(pid, "SIGCONT"));
    await isIntact();
  });
});

test("calls to a dead renderer fail until the tab is reloaded", async (t) => {
  const box = sandbox(t);
  const { run, page } = await marked(box);
  const pending = assert.rejects(run("new Promise(() => {})"), /Target crashed/);
  for (const { pid } of box.renderers()) process.kill(pid, "SIGKILL");
  await pending;
  const later = await page();
  await assert.rejects(later.run("1"), /Target crashed/);
  await later.cdp.load((await later.cdp.targets())[0].targetId, "data:text/html,<title>back</title>");
  assert.equal(await later.run("document.title"), "back");
});

test("a tab whose renderer died while no daemon ran is loaded again", async (t) => {
  const box = sandbox(t);
  const { page } = await marked(box);
  await killDaemon(box);
  const renderers = () => box.renderers().map(({ pid }) => pid);
  const killed = renderers();
  for (const pid of killed) process.kill(pid, "SIGKILL");
  await until("they are gone", () => !renderers().some((pid) => killed.includes(pid)));
  await box.ok("list");
  assert.equal(await (await page()).run("typeof mark"), "undefined");
});

test("a stale lock is passed, and a profile in use is left alone", async (t) => {
  const box = sandbox(t);
  const profile = box.inHome("profiles/work");
  fs.symlinkSync(`another-host-${process.pid}`, path.join(profile, "SingletonLock"));
  await box.up("s", "--browser", "work");
  await box.ok("down", "s");
  const theirs = box.spawn((await box.json("config")).chrome, ["--headless", "--no-sandbox", "--remote-debugging-port=0", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", `--user-data-dir=${profile}`]);
  await until("it has the profile", () => fs.existsSync(path.join(profile, "DevToolsActivePort")));
  await box.refuses(1, new RegExp(`in use by another Chrome \\(pid ${theirs.pid}`), "up", "--browser", "work");
  await box.refuses(1, /in use/, "rm", "work", "--delete-profile");
  await box.ok("gc");
  assert.equal(theirs.exitCode, null);
  theirs.kill("SIGINT");
  await theirs.done;
});

test("six profiles share two browsers by turns, and idle ones go first", async (t) => {
  const box = sandbox(t, { max_browsers: 2, max_tabs_per_lease: 2 });
  const owner = box.spawn("sleep", ["600"]);
  await box.up("gone", "--browser", "lingers", "--owner", `${owner.pid}`);
  owner.kill();
  await box.up("a0", "--browser", "b0", "--purpose", "invoices");
  const { cdp_ws } = await box.up("a1", "--browser", "b1");
  await box.refuses(1, /max_browsers[^]*b0 is held by a0 \("invoices"\)[^]*--wait/, "up", "--browser", "b9");
  await box.refuses(1, /gave up after 0.3 seconds/, "up", "--browser", "b9", "--wait", "0.3");
  const cdp = await Cdp.connect(box, cdp_ws);
  const { session } = await cdp.open("about:blank");
  await assert.rejects(cdp.open("about:blank"), /max_tabs_per_lease/);
  await cdp.evaluate(session, "void (window.popup = open())");
  await until("a popup too many is closed", () => cdp.evaluate(session, "popup.closed"));

  const waiters = [];
  for (const index of [2, 3, 4, 5]) {
    waiters.push(box.spawn(TABMUX, ["up", "--session", `a${index}`, "--browser", `b${index}`, "--wait", "100"]));
    assert.match(String(await once(waiters.at(-1).stderr, "data")), new RegExp(`place ${index - 1} in the queue`));
  }
  for (const [index, waiter] of waiters.entries()) {
    await box.ok("down", `a${index}`);
    assert.equal((await waiter.done).code, 0);
    assert.deepEqual([box.chromes().length, (await box.browsers()).map(({ name }) => name)], [2, [`b${index + 1}`, `b${index + 2}`]]);
  }
  box.configure({ max_leases: 2 });
  await box.refuses(1, /max_leases/, "up", "--browser", "b5");
  box.configure({ min_free_memory_mb: 1e9 });
  await box.refuses(1, /MB of memory are free/, "up", "--browser", "b5");
  await box.up("a5", "--browser", "b5");
});

test("a lease outlives damage to the state file, the logs and the clock", async (t) => {
  const box = sandbox(t, { idle_minutes: 0.1 });
  const { isIntact } = await marked(box, "--private");
  const file = (name) => path.join(box.home, name);
  for (const content of ["garbage ".repeat(999), ""]) {
    await killDaemon(box);
    for (const name of ["state.db", "state.db-wal"]) fs.writeFileSync(file(name), content);
    await box.ok("list");
    await isIntact();
  }
  const { pid } = await box.json("status");
  process.kill(pid, "SIGSTOP");
  await sleep(7000);
  process.kill(pid, "SIGCONT");
  assert.equal((await box.leases()).length, 1);

  await box.up("s", "--hold", "5");
  fs.appendFileSync(file("events.jsonl"), `${JSON.stringify({ event: "theirs", text: "x".repeat(999) })}\n`.repeat(9000));
  fs.appendFileSync(file("daemon.log"), "x".repeat(9e6));
  await box.up("after");
  fs.appendFileSync(file("events.jsonl"), '{"torn');
  await box.ok("down", "after");
  assert.deepEqual((await box.events()).slice(-3).map(({ event }) => event), ["theirs", "lease-start", "lease-end"]);
  await until("both logs are rotated", () => ["events.jsonl", "daemon.log"].every((name) => fs.statSync(file(name)).size < 1000));

  const [decoy, bystander] = [box.folder("decoy"), box.spawn("sleep", ["600"])];
  box.file("decoy/keep", "");
  fs.symlinkSync(decoy, file("running/planted"));
  fs.symlinkSync(decoy, path.join(box.inHome("running/reused"), "profile"));
  fs.writeFileSync(file("running/reused/process.json"), JSON.stringify({ pid: bystander.pid, started: 1 }));
  assert.equal((await box.json("gc")).leftovers, 1);
  assert.deepEqual([fs.readdirSync(decoy), bystander.signalCode], [["keep"], null]);
  await isIntact();
});

test("a full disk refuses new leases and ends none", async (t) => {
  const box = sandbox(t);
  const asRoot = (...command) => box.output([...AS_ROOT, ...command][0], [...AS_ROOT, ...command].slice(1));
  await asRoot("mount", "-t", "tmpfs", "-o", `size=200m,uid=${process.getuid()}`, "tmpfs", box.home);
  box.defer(() => box.tabmux(["stop"]).then(() => asRoot("umount", "-l", box.home)));
  box.configure({});
  const { isIntact } = await marked(box);
  const filler = path.join(box.home, "filler");
  await assert.rejects(box.output("dd", ["if=/dev/zero", `of=${filler}`, "bs=4k"]), /No space/);
  await box.refuses(1, /disk/, "up", "--session", "new");
  await isIntact();
  fs.rmSync(filler);
  await killDaemon(box);
  await box.up("new");
  await isIntact();
});

test("a newer binary takes over only when no client is connected", async (t) => {
  const box = sandbox(t);
  const { cdp, isIntact } = await marked(box);
  const asNewer = () => new Promise((resolve) => {
    http.get({ socketPath: `${box.home}/daemon.sock`, path: "/api/v1/browsers", headers: { "tabmux-version": "99.0.0" }, agent: false }, (it) => resolve(it.resume().statusCode));
  });
  assert.equal(await asNewer(), 200);
  const { pid } = await box.json("status");
  cdp.socket.close();
  await until("it yields", async () => (await asNewer()) === 503);
  await box.ok("list");
  assert.notEqual((await box.json("status")).pid, pid);
  await isIntact();
});

test("after a panic a new multiplexer takes charge, and each lease has its own tabs again", async (t) => {
  const box = sandbox(t);
  const { cdp, isIntact } = await marked(box);
  const other = await box.up("other", "--private");
  const doomed = await Cdp.connect(box, other.cdp_ws);
  await doomed.open("about:blank");
  const ids = async (client) => (await client.targets()).map(({ targetId }) => targetId).toSorted();
  const before = [await ids(cdp), await ids(doomed)];
  // Only a debug build takes this message so.
  doomed.socket.send("panic");
  await Promise.all([doomed.closed, cdp.closed]);

  const again = [await Cdp.connect(box, (await box.up("s")).cdp_ws), await Cdp.connect(box, other.cdp_ws)];
  assert.deepEqual([await ids(again[0]), await ids(again[1])], before);
  await isIntact();
  assert.equal((await box.events()).filter(({ event }) => event === "browser-recover").length, 1);
  assert.match(fs.readFileSync(`${box.home}/daemon.log`, "utf8"), /panicked/);
  fs.truncateSync(`${box.home}/daemon.log`);
});
