// The daemon's own life, and what it says when it cannot work.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { OFFLINE_FLAGS, TABMUX, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const isRunning = async (box) => (await box.json("status")).running;

async function killDaemon(box) {
  process.kill((await box.json("status")).pid, "SIGKILL");
  await until("the daemon is dead", async () => !(await isRunning(box)));
}

async function refusal(box, args, code, ...patterns) {
  const result = await box.tabmux(args);
  assert.deepEqual([result.code, result.stdout], [code, ""], result.stderr);
  for (const pattern of patterns) assert.match(result.stderr, pattern);
}

test("commands that only look start no daemon", async (t) => {
  const box = sandbox(t);
  for (const command of ["status", "list", "events", "config", "gc", "down", "stop"]) await box.ok(command);
  assert.deepEqual(fs.readdirSync(box.home), ["config.toml"]);
  assert.partialDeepStrictEqual(await box.json("config"), { linger_seconds: 60, idle_minutes: 120, headless: true });
});

test("an on-demand daemon exits when idle, and serve does not", async (t) => {
  const [served, onDemand] = [sandbox(t, { daemon_idle_seconds: 0 }), sandbox(t, { daemon_idle_seconds: 1 })];
  const serve = served.spawn(TABMUX, ["serve"]);
  await once(serve.stderr, "data");
  await refusal(served, ["serve"], 1, /already running/);

  await onDemand.ok("run", "--", "true");
  await until("the daemon exits", async () => !(await isRunning(onDemand)));
  assert.partialDeepStrictEqual((await onDemand.events()).at(-1), { event: "daemon-stop", reason: "idle" });

  assert.equal((await served.json("status")).pid, serve.pid);
  await served.up("a");
  serve.kill("SIGTERM");
  assert.equal((await serve.done).code, 0);
  assert.deepEqual(served.leftovers(), []);
});

test("events are followed as they happen, past a torn line", async (t) => {
  const box = sandbox(t);
  fs.writeFileSync(path.join(box.home, "events.jsonl"), `{"time":"2020-01-01T00:00:00Z","event":"ancient"}\r\n{"torn\n`);
  let printed = "";
  box.spawn(TABMUX, ["events", "--follow", "--since", "1"]).stdout.on("data", (data) => (printed += data));
  await box.ok("run", "--session", "s9", "--", "true");
  await until("the end is printed", () => /lease-end .*session=s9/.test(printed));
  assert.doesNotMatch(printed, /ancient/);
  assert.equal((await box.events())[0].event, "ancient");
});

for (const [how, stop] of [["kill -9", killDaemon], ["stop --keep-browsers", (box) => box.ok("stop", "--keep-browsers")]]) {
  test(`after ${how}, the next daemon adopts the browser with every lease's URL, tabs and jar`, async (t) => {
    const box = sandbox(t);
    const site = await Site.start(box);
    const doomed = box.spawn("sleep", ["600"]);
    const leases = { shared: await box.up("shared", "--port"), private: await box.up("private", "--private") };
    await Cdp.connect(box, (await box.up("orphan", "--owner", String(doomed.pid))).cdp_ws);
    for (const [who, { cdp_ws }] of Object.entries(leases)) {
      const cdp = await Cdp.connect(box, cdp_ws);
      const { session } = await cdp.load((await cdp.targets())[0].targetId, site.url("job", who));
      await cdp.evaluate(session, `document.cookie = "${who}=1"; window.state = "${who}"`);
      // Left standing, this would hold the page's every request for ever.
      await cdp.send("Fetch.enable", {}, session);
    }
    const before = box.chromes();

    await stop(box);
    doomed.kill();
    await doomed.done;
    assert.deepEqual((await box.leases()).map(({ session, tabs }) => [session, tabs]), [["shared", 1], ["private", 1]]);
    assert.deepEqual(box.chromes(), before);

    for (const [who, { cdp_ws, port }] of Object.entries(leases)) {
      const browser = await chromium.connectOverCDP(port ? `http://127.0.0.1:${port}` : cdp_ws);
      const [page, ...others] = browser.contexts()[0].pages();
      assert.deepEqual([await page.evaluate("[state, document.cookie]"), others], [[who, `${who}=1`], []]);
      await page.frameLocator("#frame").locator("#pressed").click();
      await page.click("#submit");
      await page.waitForURL(/submit/);
      await browser.close();
    }
    await box.ok("stop");
    assert.deepEqual(box.leftovers(), []);
  });
}

test("with its state lost, a new daemon removes our Chrome and spares an unrelated one", async (t) => {
  const box = sandbox(t);
  const profile = box.folder("unrelated");
  const unrelated = await chromium.launchPersistentContext(profile, {
    executablePath: (await box.json("config")).chrome,
    args: OFFLINE_FLAGS,
    env: box.env,
  });
  box.defer(() => unrelated.close());
  await box.up("a");
  await killDaemon(box);
  for (const file of fs.globSync(`${box.home}/state.*`)) fs.rmSync(file);
  fs.symlinkSync(profile, path.join(box.home, "running/planted"));

  await box.ok("gc");
  assert.deepEqual(box.leftovers(), ["planted"]);
  assert.equal(await unrelated.pages()[0].evaluate("1 + 1"), 2);
  assert.ok(fs.existsSync(path.join(profile, "Default")));
});

test("when Chrome dies its clients are told, and the same URL starts another", async (t) => {
  const box = sandbox(t);
  const { cdp_ws } = await box.up("a", "--private");
  const cdp = await Cdp.connect(box, cdp_ws);
  process.kill((await box.browsers())[0].pid, "SIGKILL");
  assert.equal((await cdp.closed).reason, "Chrome exited");

  assert.equal((await (await Cdp.connect(box, cdp_ws)).targets()).length, 1);
  await box.ok("down", "a");
  assert.deepEqual(box.leftovers(), []);
});

test("a Chrome that is missing, exits at start or hangs is reported, and leaves no lease", async (t) => {
  const box = sandbox(t, { chrome: "/no/such/chrome" });
  await refusal(box, ["up"], 1, /\/no\/such\/chrome is not an executable/, /set `chrome` in .*config.toml/);

  box.configure({ chrome: box.file("exits", "#!/bin/sh\nseq 100 >&2; echo 'libfoo.so: not found' >&2; exit 127") });
  await refusal(box, ["up", "--json"], 3, /exited at start \(exit status: 127\)/, /100\n +libfoo.so: not found/, /tabmux config/);
  await assert.rejects(box.ok("doctor"), /fail +chrome: .*exit status: 127[^]*libfoo.so/);

  box.configure({ chrome: box.file("hangs", "#!/bin/sh\nwhile sleep 1; do :; done") });
  await refusal(box, ["up", "--wait", "0.5"], 3, /did not answer within 0.5 seconds/);
  assert.deepEqual([await box.browsers(), box.leftovers()], [[], []]);

  box.configure({});
  await refusal(box, ["up", "--headed"], 1, /needs a display/, /--headless/);
  assert.equal((await box.up("a")).launched, true);
});

test("a taken port, a bad name and a bad config file each name the cause and the next step", async (t) => {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  const { port } = server.address();
  const holder = new RegExp(`\\(pid ${process.pid}\\) has that port`);
  const box = sandbox(t, { listen: `127.0.0.1:${port}` });
  await refusal(box, ["up"], 1, new RegExp(`cannot listen on 127.0.0.1:${port}: Address already in use`), holder, /`listen` in .*config.toml/);

  box.configure({});
  await refusal(box, ["up", "--port", String(port)], 1, holder, /another port/);
  await refusal(box, ["up", "--browser", "../x"], 1, /cannot contain '\/'/, /letters, digits/);
  await refusal(box, ["up", "--session", ".."], 1, /is no name/);
  await refusal(box, ["up", "--keep"], 1, /--browser work --keep/);
  await refusal(box, ["up", "--owner", "4194305"], 1, /no such process/);
  await refusal(box, ["up", "--private", "--shared"], 1, /cannot be used with/);
  await refusal(box, ["up", "--purpose", "x".repeat(501)], 1, /over 500 characters/);
  assert.deepEqual(await box.browsers(), []);

  box.configure({ linger_secnds: 1 });
  assert.match((await box.tabmux(["config"])).stderr, /unknown key "linger_secnds".*"linger_seconds"/);
  box.configure({ headless: "yes" });
  await refusal(box, ["up"], 1, /config.toml/, /line 4/, /expected a boolean/, /Correct or remove/);
});

test("a home too long for the socket is refused, and one too long only for Chrome's works", async (t) => {
  const box = sandbox(t);
  const deep = box.folder("d".repeat(90 - box.dir.length));
  const { code, stderr } = await box.tabmux(["up"], { TABMUX_HOME: path.join(deep, "e".repeat(40)) });
  assert.equal(code, 1);
  assert.match(stderr, /too long for a socket.*\n.*TABMUX_HOME/);

  const env = { TABMUX_HOME: deep, TABMUX_CONFIG: path.join(box.home, "config.toml") };
  box.defer(() => box.tabmux(["stop"], env));
  await box.output(TABMUX, ["up"], env);
  const alias = `/tmp/tabmux-${fs.readdirSync(path.join(deep, "running"))[0]}`;
  assert.ok(fs.lstatSync(alias).isSymbolicLink());
  await box.output(TABMUX, ["down", "--all"], env);
  assert.deepEqual([box.processes(), fs.lstatSync(alias, { throwIfNoEntry: false })], [[], undefined]);
});
