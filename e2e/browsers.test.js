// Finding a browser that starts, and leaving the machine as it was.
// Needs: desktop headless-shell

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { PLAYWRIGHTS_DOWNLOAD, hideInstalledBrowsers, placeBrowser, realChromium } from "./support/browsers.js";
import { Cdp } from "./support/cdp.js";
import { Desktop } from "./support/desktop.js";
import { REPO, sandbox } from "./support/sandbox.js";
import { Site } from "./support/site.js";

/** A machine with no browser but those that the test adds. */
async function bareMachine(t, more) {
  const box = sandbox(t, { chrome: "" });
  const chromium = await realChromium(box);
  hideInstalledBrowsers(box, more?.(box));
  box.env.PATH = `${box.folder("bin")}:${box.env.PATH}`;
  return { box, chromium };
}

async function loadsAPage(box, lease) {
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const { session } = await cdp.open("data:text/html,<title>loaded</title>");
  assert.equal(await cdp.evaluate(session, "document.title"), "loaded");
}

const startedWith = async (box) => (await box.events()).findLast((row) => row.event === "browser-start").chrome;
const failing = (message, status = 1) => `#!/bin/sh\necho "${message}" >&2; exit ${status}`;
const NO_SANDBOX = `#!/bin/sh\necho "$@" >> "$HOME/flags"\necho "[FATAL:zygote_host_impl_linux.cc] No usable sandbox! If you" >&2\nseq -f '#%g 0x55' 0 30 >&2; exit 134`;

test("with no browser the error says how to get one, and in WSL2 points to a link", async (t) => {
  const { box } = await bareMachine(t);
  await box.refuses(1, /no Chrome[^]*npx playwright install chromium/, "up");
  assert.match((await box.tabmux(["up"], { WSL_DISTRO_NAME: "Ubuntu" })).stderr, /tabmux link exec -- wsl/);
  box.configure({ chrome: box.file("chrome.exe", "") });
  await box.refuses(3, /Windows program[^]*tabmux link exec -- wsl/, "up");
});

test("a tool's download, a channel or a Flatpak serves when it is the only browser", async (t) => {
  const { box, chromium } = await bareMachine(t);
  box.env.PUPPETEER_CACHE_DIR = path.join(box.env.HOME, "chosen");
  box.env.PATH += `:${box.env.HOME}/bin`;
  box.file("bin/flatpak", `#!/bin/sh\necho "$1 $2 $3 $4" > "$HOME/flatpak-run"; shift 4; exec ${chromium} "$@"`);
  for (const place of [
    PLAYWRIGHTS_DOWNLOAD,
    "chosen/chrome/linux-156.0.1.2/chrome-linux64/chrome",
    "bin/google-chrome-beta",
    ".local/share/flatpak/exports/bin/org.chromium.Chromium",
  ]) {
    const file = placeBrowser(box, place, chromium);
    await loadsAPage(box, await box.up("agent"));
    assert.equal(await startedWith(box), file);
    await box.ok("down", "agent");
    fs.rmSync(file);
  }
  const granted = fs.readFileSync(path.join(box.env.HOME, "flatpak-run"), "utf8");
  assert.match(granted, /^run --filesystem=\S+\/profile --filesystem=\S+\/running\/\w+ org.chromium.Chromium\n$/);
});

test("a script that works with only Playwright's headless shell works under `run`", async (t) => {
  const { box } = await bareMachine(t);
  const place = ".cache/ms-playwright/chromium_headless_shell-1260/chrome-headless-shell-linux64/chrome-headless-shell";
  const shell = placeBrowser(box, place, "/usr/lib/chromium/chromium-headless-shell");
  const script = box.file(
    "script.mjs",
    `import { chromium } from "${REPO}/node_modules/playwright-core/index.mjs";
    const browser = await chromium.launch();
    console.log(await (await browser.newPage()).evaluate("6 * 7"));
    await browser.close();`,
  );
  assert.equal(await box.ok("run", "--", "node", script), "42\n");
  assert.equal(await startedWith(box), shell);
  await box.refuses(1, /only browser found is a headless shell/, "up", "--browser", "work", "--keep");
});

test("browsers that cannot start are passed over with a notice, each for its own cause", async (t) => {
  const { box, chromium } = await bareMachine(t);
  box.file("bin/google-chrome", failing("chrome: error while loading shared libraries: libnss3.so: cannot open", 127));
  box.file("bin/chromium-browser", `#!/bin/sh\ntouch "$HOME/snap-was-started"\nexec /snap/bin/chromium "$@"`);
  box.file("bin/microsoft-edge", NO_SANDBOX);
  const causes = /google-chrome.*libnss3.so is missing[^]*chromium-browser.*snap[^]*microsoft-edge.*its sandbox/;

  const none = await box.tabmux(["up"]);
  assert.equal(none.code, 3);
  assert.match(none.stderr, causes);
  assert.match(none.stderr, /No usable sandbox![^]*install-deps[^]*no snap[^]*AppArmor[^]*--no-sandbox/);
  assert.equal((await box.tabmux(["doctor"])).code, 1);

  const download = placeBrowser(box, PLAYWRIGHTS_DOWNLOAD, chromium);
  const { stdout, stderr } = await box.tabmux(["up", "--json"]);
  assert.match(stderr, causes);
  assert.ok(stderr.includes(`Using ${download} instead`), stderr);
  await loadsAPage(box, JSON.parse(stdout));

  const { ok, checks } = await box.json("doctor");
  assert.ok(ok && checks.find((check) => check.name === "chrome").detail.startsWith(download));
  assert.match(checks.filter((check) => check.name === "passed over").map((check) => check.detail).join("\n"), causes);
  assert.deepEqual(fs.readdirSync(path.join(box.home, "trials")), []);
  assert.ok(!fs.existsSync(path.join(box.env.HOME, "snap-was-started")));
  assert.doesNotMatch(fs.readFileSync(path.join(box.env.HOME, "flags"), "utf8"), /--no-sandbox/);
});

test("the browser that the config names, or that made a kept profile, is never replaced", async (t) => {
  const { box, chromium } = await bareMachine(t);
  placeBrowser(box, PLAYWRIGHTS_DOWNLOAD, chromium);
  const chrome = box.file("bin/google-chrome", `#!/bin/sh\nexec ${chromium} "$@"`);
  await box.up("person", "--browser", "work", "--keep");
  await box.ok("down", "work");

  box.file("bin/google-chrome", failing("broken by an update"));
  await box.refuses(3, /broken by an update/, "up", "--browser", "work");
  box.configure({ chrome });
  await box.refuses(3, /broken by an update/, "up");
  assert.deepEqual(await box.browsers(), []);
});

test("doctor fails a browser that has a version and loads no page", async (t) => {
  const box = sandbox(t);
  box.configure({ chrome: box.file("chrome", `#!/bin/sh\n[ "$1" = --version ] && echo Chromium 156 && exit 0\nexit 21`) });
  await assert.rejects(box.ok("doctor"), /fail +chrome: .*exited at start \(exit status: 21\)/);
});

test("a real policy against debugging is named without waiting for the timeout", async (t) => {
  const { box, chromium } = await bareMachine(t, (inside) => {
    inside.folder("policy/policies/managed");
    inside.file("policy/policies/managed/work.json", JSON.stringify({ RemoteDebuggingAllowed: false }));
    return `mount --bind ${inside.dir}/policy /etc/chromium`;
  });
  box.configure({ chrome: chromium, launch_timeout_seconds: 600 });
  await box.refuses(3, /policy forbids remote debugging[^]*RemoteDebuggingAllowed/, "up");
  await assert.rejects(box.ok("doctor"), /fail +chrome: .*policy forbids remote debugging/);
  assert.deepEqual(box.leftovers(), []);
});

test("a throwaway downloads no components, and neither it nor a deleted profile leaves a cache", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  // Here the settings folder holds tabmux's home, as Application Support does on macOS.
  box.env.XDG_CONFIG_HOME = path.dirname(box.home);
  const caches = path.join(box.env.HOME, ".cache/tabmux");
  fs.mkdirSync(path.join(caches, "running/left-by-a-crash"), { recursive: true });
  for (const flags of [[], ["--browser", "work", "--keep"]]) {
    const cdp = await Cdp.connect(box, (await box.up("agent", ...flags)).cdp_ws);
    await cdp.open(site.url("page", "agent"));
  }
  const [throwaway, kept] = ["/running/", "/profiles/"].map((part) => box.chromes().find(({ command }) => command.includes(part)).command);
  assert.match(throwaway, /OptimizationHints.*--disable-component-update.*--disable-background-networking/);
  assert.doesNotMatch(kept, /OptimizationHints/);
  assert.deepEqual(fs.readdirSync(caches).toSorted(), ["profiles", "running"]);

  await box.ok("down", "agent");
  assert.deepEqual(fs.readdirSync(caches), ["profiles"]);
  await box.ok("rm", "work", "--delete-profile");
  assert.ok(!fs.existsSync(caches));
});

test("a badge that cannot be drawn is a notice, and the browser works", async (t) => {
  const box = sandbox(t);
  await Desktop.start(box);
  box.configure({ apps_dir: box.file("not-a-folder", "") });
  const { stdout, stderr } = await box.tabmux(["up", "--json"]);
  assert.match(stderr, /icon has no badge/);
  await loadsAPage(box, JSON.parse(stdout));
});
