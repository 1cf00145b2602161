// Trouble stays with whoever has it: an impatient caller, a slow disk, a deleted home, a daemon that dies in a download.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { everydayDir, signIn } from "./support/everyday.js";
import { OFFLINE_FLAGS, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";
import { installSlowDisk } from "./support/slow-disk.js";
import { slowDownload } from "./support/slow-download.js";

const isRunning = (pid) => fs.existsSync(`/proc/${pid}`) && !/\) Z/.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));
const staged = (box) => fs.globSync(`${box.home}/running/*/download*/*`);

async function beginDownload(box, lease, download, downloadPath) {
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  await cdp.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath, eventsEnabled: true });
  const session = await cdp.attach((await cdp.targets())[0].targetId);
  await cdp.send("Page.navigate", { url: download.url }, session);
  await cdp.event("Browser.downloadWillBegin");
  return cdp;
}

test("a caller that stops waiting for Chrome fails alone", async (t) => {
  const box = sandbox(t);
  const { chrome } = await box.json("config");
  const script = `#!/bin/sh\ncase "$*" in *debugging-pipe*) until [ -e ${box.dir}/go ]; do sleep 0.05; done ;; esac\nexec ${chrome} "$@"\n`;
  box.configure({ chrome: box.file("slow-chrome", script) });
  const patient = [box.up("plain"), box.up("long", "--wait", "60"), box.up("same", "--wait", "60")];
  await until("they wait", async () => (await box.leases()).length === 3);
  await Promise.all(["hasty", "same"].map((session) => box.refuses(3, /within 1 second/, "up", "--session", session, "--wait", "1")));
  box.file("go", "");
  for (const lease of await Promise.all(patient)) assert.equal((await (await Cdp.connect(box, lease.cdp_ws)).targets()).length, 1);
  assert.deepEqual((await box.leases()).map(({ session }) => session).toSorted(), ["long", "plain", "same"]);
  assert.equal((await box.events()).filter(({ event }) => event === "browser-start").length, 1);
});

test("the thread that carries CDP never uses the disk", async (t) => {
  const box = sandbox(t, {}, { TABMUX_LOG: "debug" });
  const site = await Site.start(box);
  await signIn(box, OFFLINE_FLAGS, [`${site.origin}/login`]);
  const disk = await installSlowDisk(box);
  const lease = await box.up("agent");
  const { url, pid } = await box.json("status");
  assert.match(fs.readFileSync(`/proc/${pid}/maps`, "utf8"), /slow-disk.so/);
  const headers = { authorization: `Bearer ${(await box.ok("token")).trim()}` };
  const download = await slowDownload(box);

  disk.turnOn();
  const cdp = await beginDownload(box, lease, download, box.folder("out"));
  download.finish();
  await Promise.all([
    cdp.open(site.url("page", "agent")),
    cdp.event("Browser.downloadProgress", ({ state }) => state === "completed"),
    box.up("signed-in", "--sites", "127.0.0.1", "--only", "127.0.0.1", "--port", "--owner", String(process.pid)),
    box.up("kept", "--browser", "work", "--keep", "--wait", "90"),
    box.refuses(2, /no cookies for shop.test/, "up", "--session", "typo", "--sites", "shop.test"),
    box.ok("token", "create", "remote"),
    ...["/api/health", "/api/sessions", "/api/v1/events", "/api/v1/browsers", "/metrics", "/"].map((route) => fetch(url + route, { headers })),
  ]);
  await box.ok("gc");
  await box.ok("down", "--all");
  assert.deepEqual(disk.usesByMainThread(), []);

  // When it carries no more traffic, that thread removes the daemon's socket. This shows that a use would be seen.
  await box.ok("stop");
  await until("that use is seen", () => disk.usesByMainThread().some((use) => use.endsWith("daemon.sock")));
  disk.turnOff();
});

for (const [how, stop] of Object.entries({
  "is killed": async (box) => process.kill((await box.json("status")).pid, "SIGKILL"),
  "is stopped": (box) => box.ok("stop", "--keep-browsers"),
})) {
  test(`a download arrives although the daemon ${how} before it ends`, async (t) => {
    const box = sandbox(t);
    const lease = await box.up("agent");
    const download = await slowDownload(box);
    for (const endsWithNoDaemon of [true, false]) {
      const folder = box.folder(`out-${endsWithNoDaemon}`);
      const cdp = await beginDownload(box, lease, download, folder);
      await until("it is noted", () => staged(box).length === 2);
      await stop(box);
      await cdp.closed;
      if (endsWithNoDaemon) {
        download.finish();
        await until("Chrome has finished it", () => !staged(box).some((file) => file.endsWith(".crdownload")));
      }
      await box.ok("list");
      download.finish();
      await until("it arrives", () => fs.existsSync(`${folder}/slow.bin`));
      assert.equal(fs.readFileSync(`${folder}/slow.bin`, "utf8"), download.content);
      await until("nothing is staged", () => staged(box).length === 0);
    }
  });
}

test("a relative download folder is below the caller's, and a file that cannot be delivered is removed", async (t) => {
  const box = sandbox(t);
  const lease = await box.up("agent");
  const download = await slowDownload(box);
  let cdp = await beginDownload(box, lease, download, "./out");
  download.finish();
  await cdp.event("Browser.downloadProgress", ({ state }) => state === "completed");
  assert.equal(fs.readFileSync(path.join(box.dir, "out/slow.bin"), "utf8"), download.content);

  cdp = await beginDownload(box, lease, download, `${box.file("plain-file", "")}/out`);
  download.finish();
  await cdp.event("Browser.downloadProgress", ({ state }) => state === "canceled");
  assert.deepEqual(staged(box), []);
  await until("the cause is an event", async () => (await box.events()).some(({ event }) => event === "download-fail"));
});

for (const isMadeAgain of [false, true]) {
  test(`a deleted home ends its daemon and its Chromes${isMadeAgain ? ", and a new home's daemon is untouched" : ""}`, async (t) => {
    const box = sandbox(t);
    await box.up("one");
    await box.up("two", "--browser", "work", "--keep");
    const { pid, url } = await box.json("status");
    const doomed = [pid, ...box.chromes().map((chrome) => chrome.pid)];
    // Node.js stops, and reports success, if Chrome removes one of the files first.
    while (fs.existsSync(box.home)) fs.rmSync(box.home, { recursive: true, maxRetries: 10 });
    let lease;
    if (isMadeAgain) {
      fs.mkdirSync(box.home, { recursive: true });
      box.configure({ listen: new URL(url).host });
      lease = await box.up("three");
    }
    await until("they have ended", () => !doomed.some(isRunning));
    if (isMadeAgain) {
      assert.deepEqual((await box.leases()).map(({ session }) => session), ["three"]);
      assert.equal((await (await Cdp.connect(box, lease.cdp_ws)).targets()).length, 1);
      assert.equal((await box.events()).filter(({ event }) => event.startsWith("daemon-")).length, 1);
    } else {
      assert.deepEqual(box.leftovers(), []);
    }
  });
}

test("a refused `up` leaves the standing lease as it was, and one after a crash brings its logins back", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  await signIn(box, OFFLINE_FLAGS, [`${site.origin}/login`]);
  const { port } = await box.up("agent", "--sites", "127.0.0.1", "--port", "--purpose", "first");
  await box.refuses(1, /with port/, "up", "--session", "agent", "--port", String(port + 1), "--purpose", "second");
  assert.equal((await box.leases())[0].purpose, "first");

  process.kill(box.chromes()[0].pid, "SIGKILL");
  await until("Chrome is gone", async () => (await box.events()).some(({ event }) => event === "browser-stop"));
  const lease = await box.up("agent", "--sites", "127.0.0.1");
  // A connection would have them copied too, so the source goes first.
  fs.rmSync(everydayDir(box), { recursive: true });
  const { cookies } = await (await Cdp.connect(box, lease.cdp_ws)).send("Storage.getCookies");
  assert.deepEqual(cookies.map(({ name }) => name), ["login"]);
});
