// The pipe to Chrome, on a Linux that is made to behave as macOS does.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { sandbox, until } from "./support/sandbox.js";

async function likeMacOs(t) {
  const box = sandbox(t);
  const library = path.join(box.dir, "like-macos.so");
  await box.output("cc", ["-shared", "-fPIC", "-o", library, path.join(import.meta.dirname, "support/like-macos.c"), "-ldl"]);
  box.env.LD_PRELOAD = library;
  return box;
}

async function openTab(box, lease) {
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const session = await cdp.attach((await cdp.targets())[0].targetId);
  return { cdp, session };
}

const stopEvent = (box) => until("the stop is logged", async () => (await box.events()).find((row) => row.event === "browser-stop"));

test("a 10 MB reply and a screenshot pass a 4 KB buffer, before and after the daemon is killed", async (t) => {
  const box = await likeMacOs(t);
  const lease = await box.up("agent");
  assert.ok(fs.existsSync(path.join(box.home, "fifo-was-ignored")));
  const [{ pid }] = await box.browsers();
  for (const round of ["started", "adopted"]) {
    const { cdp, session } = await openTab(box, lease);
    assert.equal((await cdp.evaluate(session, "'x'.repeat(10e6)")).length, 10e6, round);
    const { data } = await cdp.send("Page.captureScreenshot", {}, session);
    assert.equal(Buffer.from(data, "base64").toString("latin1", 1, 4), "PNG");
    process.kill((await box.json("status")).pid, "SIGKILL");
    await cdp.closed;
    assert.equal((await box.browsers())[0].pid, pid);
  }
});

for (const origin of ["started", "adopted"]) {
  test(`an idle client learns that its ${origin} Chrome was killed, and the next one gets a new Chrome`, async (t) => {
    const box = await likeMacOs(t);
    const lease = await box.up("agent");
    if (origin === "adopted") await box.ok("stop", "--keep-browsers");
    const [{ pid }] = await box.browsers();
    const { cdp } = await openTab(box, lease);
    process.kill(pid, "SIGKILL");
    assert.equal((await cdp.closed).reason, "Chrome exited");
    assert.equal((await stopEvent(box)).status, origin === "started" ? "signal: 9 (SIGKILL)" : undefined);
    const next = await openTab(box, lease);
    assert.equal(await next.cdp.evaluate(next.session, "6 * 7"), 42);
  });
}

test("an exit at start is reported with its status, even while a helper keeps the pipe open", async (t) => {
  const box = await likeMacOs(t);
  const helper = `sh -c 'while [ -d "$0" ]; do sleep 0.1; done' "$PWD"`;
  box.configure({ chrome: box.file("chrome", `#!/bin/sh\n${helper} &\nexit 21\n`) });
  await box.refuses(3, /exited at start \(exit status: 21\)/, "up", "--wait", "600");
});
