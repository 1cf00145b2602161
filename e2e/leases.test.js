// How leases begin and end.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const ended = (box, session) =>
  until(`${session}'s lease ends`, async () => (await box.events()).find((row) => row.event === "lease-end" && row.session === session));

test("up is idempotent, says what to run next, and refuses a different jar or mode", async (t) => {
  const box = sandbox(t);
  const first = await box.up("s1", "--purpose", "tickets \u001b[2J");
  assert.partialDeepStrictEqual(first, { session: "s1", browser: "default", jar: "shared", launched: true, logins: [] });
  assert.partialDeepStrictEqual(await box.up(" S1 "), { cdp_ws: first.cdp_ws, launched: false });
  const text = await box.ok("up", "--session", "s1");
  assert.ok(text.includes(first.cdp_ws) && text.includes("tabmux down --session s1") && text.split("\n").length < 9, text);

  for (const flag of ["--private", "--headed"]) {
    const { code, stdout, stderr } = await box.tabmux(["up", "--session", "s1", "--json", flag]);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.ok(stderr.includes("down") && stderr.includes("--label"), stderr);
  }
  const [browser] = await box.browsers();
  assert.partialDeepStrictEqual(browser, { name: "default", kind: "throwaway", pid: box.chromes()[0].pid });
  assert.ok(fs.existsSync(browser.profile_dir));
  assert.equal(browser.leases.length, 1);
  assert.partialDeepStrictEqual(browser.leases[0], { session: "s1", label: null, jar: "shared", sites: [] });
  const listed = await box.ok("list");
  assert.ok(listed.includes("tickets") && !listed.includes("\u001b"));
});

test("concurrent first requests start one daemon and one Chrome, and the last down leaves nothing", async (t) => {
  const box = sandbox(t);
  const sessions = ["a", "b", "c", "d", "e", "f", "same", "same"];
  const leases = await Promise.all(sessions.map((session) => box.up(session)));
  assert.equal(leases.filter((lease) => lease.launched).length, 1);
  assert.equal(new Set(leases.map((lease) => lease.cdp_ws)).size, 7);
  assert.equal(box.chromes().length, 1);
  assert.equal((await box.events()).filter(({ event }) => event === "daemon-start").length, 1);

  await Promise.all([...new Set(sessions)].map((session) => box.ok("down", session)));
  assert.deepEqual(box.leftovers(), []);
  assert.deepEqual(await box.browsers(), []);
  assert.deepEqual([fs.readdirSync(box.env.TMPDIR), fs.existsSync(`${box.env.HOME}/.config/chromium`)], [[], false]);
});

test("subagents of one session each have their own tab, across reconnects, until the session ends", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  await box.up("bystander");
  const labels = ["one", "two", "three"];
  const onOwnPage = async (label, work) => {
    const cdp = await Cdp.connect(box, (await box.up("s", "--label", label)).cdp_ws);
    const tabs = await cdp.targets();
    assert.equal(tabs.length, 1);
    return work(cdp, tabs[0].targetId).finally(() => cdp.socket.close());
  };
  const titles = await Promise.all(
    labels.map(async (label) => {
      await onOwnPage(label, (cdp, id) => cdp.load(id, site.url("page", label)));
      return onOwnPage(label, async (cdp, id) => cdp.evaluate(await cdp.attach(id), "document.title"));
    }),
  );
  assert.deepEqual(titles, ["page one", "page two", "page three"]);

  await box.output(TABMUX, ["down", "--label", "two"], { TABMUX_SESSION: "s" });
  assert.deepEqual(new Set((await box.leases()).map(({ label }) => label)), new Set([null, "one", "three"]));
  await box.output(TABMUX, ["down"], { TABMUX_SESSION: "s" });
  assert.deepEqual((await box.leases()).map(({ session }) => session), ["bystander"]);
});

test("down closes a lease's tabs and contexts, even hung ones, while the browser stays for others", async (t) => {
  const box = sandbox(t);
  const stays = await Cdp.connect(box, (await box.up("stays")).cdp_ws);
  const { session: probe } = await stays.open("about:blank");
  for (const jar of ["--shared", "--private"]) {
    const cdp = await Cdp.connect(box, (await box.up("goes", jar)).cdp_ws);
    const { browserContextId } = await cdp.send("Target.createBrowserContext");
    await cdp.open("data:text/html,a", { browserContextId });
    for (const stuck of ["for (;;);", "alert(1)", "onbeforeunload = (e) => e.preventDefault(); void open('')"]) {
      void cdp.attempt("Runtime.evaluate", { expression: stuck, userGesture: true }, (await cdp.open("data:text/html,b")).session);
    }
    await box.ok("down", "goes");
    assert.equal((await cdp.closed).reason, "the lease ended");
    // A trace is served only when no other tab is left in the whole browser.
    await stays.send("Tracing.start", { traceConfig: { includedCategories: ["none"] } }, probe);
    await stays.send("Tracing.end", {}, probe);
    await stays.event("Tracing.tracingComplete");
    stays.heard.length = 0;
  }
});

test("a killed owner's lease ends, and its throwaway browser goes after lingering", async (t) => {
  const box = sandbox(t, { linger_seconds: 3 });
  const owner = box.spawn("sleep", ["600"]);
  const cdp = await Cdp.connect(box, (await box.up("a", "--owner", String(owner.pid))).cdp_ws);
  assert.partialDeepStrictEqual((await box.leases())[0], { owner_pid: owner.pid, owner_alive: true, tabs: 1 });

  owner.kill("SIGKILL");
  assert.equal((await cdp.closed).reason, "the lease ended");
  await until("nothing is left", () => box.leftovers().length === 0);
  const [end, stop] = (await box.events()).slice(-2);
  assert.deepEqual([end.reason, stop.event], ["owner-gone", "browser-stop"]);
  assert.ok(Date.parse(stop.time) - Date.parse(end.time) >= 3000);
});

test("a lingering browser serves the next lease, and gc removes it", async (t) => {
  const box = sandbox(t);
  const owner = box.spawn("sleep", ["600"]);
  await box.up("a", "--owner", String(owner.pid));
  owner.kill();
  await ended(box, "a");
  const second = box.spawn("sleep", ["600"]);
  assert.equal((await box.up("b", "--owner", String(second.pid))).launched, false);
  await box.up("c", "--browser", "other");
  second.kill();
  await second.done;

  assert.deepEqual((await box.json("gc")).closed, [{ name: "default", kind: "throwaway" }]);
  assert.deepEqual((await box.json("gc", "--older-than", "1")).ended, []);
  assert.equal((await box.json("gc", "--older-than", "0")).ended[0].session, "c");
  assert.deepEqual(box.leftovers(), []);
});

test("an idle lease ends, unless it is held, in use, or a command's", async (t) => {
  const box = sandbox(t, { idle_minutes: 0.05 });
  await box.up("held", "--hold", "5");
  box.spawn(TABMUX, ["run", "--session", "command", "--", "sleep", "600"]);
  const busy = await Cdp.connect(box, (await box.up("busy")).cdp_ws);
  const working = setInterval(() => busy.attempt("Browser.getVersion"), 100);
  box.defer(() => clearInterval(working));
  await box.up("idle");

  assert.equal((await ended(box, "idle")).reason, "idle");
  assert.deepEqual((await box.leases()).map(({ session }) => session).toSorted(), ["busy", "command", "held"]);
});

test("the session, the owner and the origin are found in the documented order", async (t) => {
  const box = sandbox(t, { owner_process_names: ["my-agent"] });
  const view = async (env, ...flags) => {
    const { session } = JSON.parse(await box.output(TABMUX, ["up", "--json", ...flags], env));
    return (await box.leases()).find((lease) => lease.session === session);
  };
  const ids = { TABMUX_SESSION: "v1", CLAUDE_SESSION_ID: "v2", CLAUDE_CODE_SESSION_ID: "v3", CODEX_THREAD_ID: "v4", CURSOR_CONVERSATION_ID: "v5" };
  assert.equal((await view(ids, "--session", "flag")).session, "flag");
  for (const [name, id] of Object.entries(ids)) {
    assert.partialDeepStrictEqual(await view(ids), { session: id, owner_pid: null, origin: "bare" });
    ids[name] = "";
  }
  assert.partialDeepStrictEqual(await view({ CLAUDE_PID: String(process.pid) }), { session: `pid-${process.pid}`, owner_pid: process.pid });

  const agent = box.spawn(box.file("my-agent", `#!/bin/sh\nsh -c '"${TABMUX}" up --purpose nested; true'\necho ready\nread line`), []);
  const nested = await until("the agent has a lease", async () => (await box.leases()).find(({ purpose }) => purpose === "nested"));
  assert.equal(nested.owner_pid, agent.pid);
  agent.stdin.end();

  const panes = { HERDR_PANE_ID: "p7", TMUX_PANE: "%3" };
  assert.equal((await view({ TMUX_PANE: "%3" })).origin, "tmux:%3");
  assert.equal((await view(panes)).origin, "herdr:p7");
  box.configure({ origin_command: "printf 'desk 2\\r\\nmore'" });
  assert.equal((await view(panes)).origin, "desk 2");
  assert.equal((await view(panes, "--origin", "laptop")).origin, "laptop");
});

test("a kept browser is closed gracefully, and has its cookies the next time", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const visit = async (expression, ...flags) => {
    const cdp = await Cdp.connect(box, (await box.up("a", ...flags)).cdp_ws);
    return cdp.evaluate((await cdp.open(site.url("page", "a"))).session, expression);
  };
  await visit(`document.cookie = "login=yes; max-age=3600"`, "--browser", "work", "--keep");
  assert.match(await box.ok("down", "work"), /kept its profile/);
  assert.deepEqual(box.leftovers(), []);
  assert.deepEqual(await box.json("list"), { browsers: [], stopped: ["work"] });

  assert.equal(await visit("document.cookie", "--browser", "Work"), "login=yes");
  assert.equal((await box.browsers())[0].kind, "kept");
  assert.equal(await visit("document.cookie"), "");
});

test("down asks which is meant when a name is both a session and a browser", async (t) => {
  const box = sandbox(t);
  for (const flags of [["--session", "x"], ["--session", "y", "--browser", "x"]]) {
    box.spawn(TABMUX, ["run", ...flags, "--", "sleep", "600"]);
  }
  await until("both leases stand", async () => (await box.leases()).length === 2);
  const { code, stderr } = await box.tabmux(["down", "x"]);
  assert.equal(code, 1);
  assert.match(stderr, /--browser x/);
  assert.deepEqual((await box.json("down", "--browser", "x")).ended.map(({ session }) => session), ["y"]);
  assert.match(await box.ok("down", "nobody"), /No lease to end for nobody/);
});
