// tabmux as people get it: from the npm tarballs or the wheel, with no root, and no browser but Playwright's download.
// Debian's Chromium stands in for that download, at its path.
// Needs: venv

import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { after, before, test } from "node:test";
import { zipSync } from "fflate";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { PLAYWRIGHTS_DOWNLOAD, hideInstalledBrowsers, placeBrowser, realChromium } from "./support/browsers.js";
import { CLIENTS, agentBrowser, doJob, finished } from "./support/jobs.js";
import { REPO, Sandbox, TABMUX, sandbox, until } from "./support/sandbox.js";
import { DRAW_NOISE, assertShowsNoise } from "./support/screenshot.js";
import { Site } from "./support/site.js";

const TARGET = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-unknown-linux-gnu`;
const workshop = new Sandbox();
const binary = path.join(workshop.dir, "tabmux");
let packages;

async function pack(folder, ...builds) {
  const printed = await workshop.output("node", [path.join(REPO, "packaging/pack.js"), "--out", workshop.folder(folder), ...builds]);
  const files = printed.trim().split("\n");
  return { tarballs: files.filter((file) => file.endsWith(".tgz")), wheels: files.filter((file) => file.endsWith(".whl")) };
}

before(async () => {
  await workshop.output("strip", ["-o", binary, TABMUX]);
  packages = await pack("dist", `${TARGET}=${binary}`);
});
after(() => workshop.close());

async function installWithNpm(box, tarballs = packages.tarballs) {
  const prefix = path.join(box.env.HOME, ".local");
  await box.output("npm", ["install", "--global", "--offline", "--ignore-scripts", "--prefix", prefix, ...tarballs]);
  return path.join(prefix, "bin/tabmux");
}

async function installWithPip(box) {
  const environment = path.join(box.env.HOME, "environment");
  await box.output("/usr/bin/python3", ["-m", "venv", environment]);
  await box.output(path.join(environment, "bin/pip"), ["install", "--no-index", ...packages.wheels]);
  return path.join(environment, "bin/tabmux");
}

/** Each client draws a page of its own and takes its picture. */
const SCREENSHOTS = {
  async playwright(box, url) {
    const [page] = (await chromium.connectOverCDP(url)).contexts()[0].pages();
    await page.evaluate(DRAW_NOISE);
    return page.screenshot();
  },
  async puppeteer(box, url) {
    const [page] = await (await puppeteer.connect({ browserWSEndpoint: url })).pages();
    await page.evaluate(DRAW_NOISE);
    return page.screenshot();
  },
  async "agent-browser"(box, url) {
    const run = agentBrowser(box, "picture", ["--cdp", url]);
    await run("eval", DRAW_NOISE);
    await run("screenshot", path.join(box.dir, "picture.png"));
    return fs.readFileSync(path.join(box.dir, "picture.png"));
  },
};

for (const [source, install] of [["the npm tarballs", installWithNpm], ["the wheel", installWithPip]]) {
  test(`installed from ${source}, it gives several stock clients their own tabs and screenshots`, async (t) => {
    assert.notEqual(process.getuid(), 0);
    const box = sandbox(t, { chrome: "" });
    const download = placeBrowser(box, PLAYWRIGHTS_DOWNLOAD, await realChromium(box));
    box.bin = await install(box);
    hideInstalledBrowsers(box, `mount -t tmpfs none ${REPO}/crates; mount -t tmpfs none ${path.dirname(TABMUX)}`);
    const site = await Site.start(box);

    const tabs = await Promise.all(CLIENTS.map((who) => doJob(who, { box, site, who, flags: [] })));
    for (const [index, who] of CLIENTS.entries()) {
      assert.deepEqual(site.seen[who], finished(who));
      assert.deepEqual(tabs[index], [site.url("popup", who), site.url("submit", who)]);
    }
    const takePicture = async ([who, take]) => take(box, (await box.up(who, "--label", "picture")).cdp_ws);
    for (const picture of await Promise.all(Object.entries(SCREENSHOTS).map(takePicture))) assertShowsNoise(picture);

    const starts = (await box.events()).filter((row) => row.event === "browser-start");
    assert.deepEqual(starts.map((row) => row.chrome), [download]);
    assert.doesNotMatch(box.chromes()[0].command, /--no-sandbox/);
  });
}

test("hooks, the service, the native host and the stand-in outlive npx's cache, and start no Node", async (t) => {
  const box = sandbox(t);
  box.env.PATH = `${box.folder("bin")}:${box.env.PATH}`;
  box.file("bin/systemctl", `#!/bin/sh
    start=$(sed -n 's/^ExecStart=//p' "$HOME/.config/systemd/user/tabmux.service")
    case "$2" in enable | restart) setsid sh -c "exec $start" </dev/null >/dev/null 2>&1 & esac`);
  const npx = (...args) => box.output("npx", ["--offline", "--yes", ...packages.tarballs.map((file) => `--package=${file}`), "tabmux", ...args]);
  await npx("setup", "claude");
  await npx("setup", "extension", "--user-data-dir", box.folder("profile"));
  await npx("setup", "service");
  const standIn = (await npx("chrome-path")).trim();
  await npx("stop");

  fs.rmSync(path.join(box.env.HOME, ".npm"), { recursive: true });
  const nodeRan = path.join(box.dir, "node-ran");
  box.file("bin/node", `#!/bin/sh\n: >${nodeRan}; exit 1`);

  const settings = JSON.parse(fs.readFileSync(path.join(box.env.HOME, ".claude/settings.json"), "utf8"));
  const hook = box.spawn("/bin/sh", ["-c", settings.hooks.SessionStart[0].hooks[0].command], { PATH: box.folder("bin") });
  hook.stdin.end(JSON.stringify({ session_id: "s1", hook_event_name: "SessionStart" }));
  const advice = JSON.parse((await hook.done).stdout).hookSpecificOutput.additionalContext;
  assert.ok(advice.includes(path.join(box.home, "bin/tabmux")), advice);

  await box.output("systemctl", ["--user", "restart", "tabmux"]);
  await until("the service runs", async () => (await box.json("status")).running);

  const manifest = JSON.parse(fs.readFileSync(path.join(box.dir, "profile/NativeMessagingHosts/tabmux.host.json"), "utf8"));
  const host = box.spawn(manifest.path, manifest.allowed_origins);
  host.stdin.end();
  const { code, stderr } = await host.done;
  assert.equal(code, 0, stderr);

  const browser = await chromium.launch({ executablePath: standIn, env: box.env });
  assert.equal(await (await browser.newPage()).evaluate("1 + 1"), 2);
  await browser.close();
  assert.ok(!fs.existsSync(nodeRan));
});

test("an upgrade reaches what the hooks run, and keeps the leases", async (t) => {
  const box = sandbox(t);
  box.bin = await installWithNpm(box);
  await box.ok("setup", "claude");
  const lease = await box.up("agent");

  const newer = path.join(box.dir, "newer");
  fs.writeFileSync(newer, Buffer.concat([fs.readFileSync(binary), Buffer.from("newer")]));
  await installWithNpm(box, (await pack("newer", `${TARGET}=${newer}`)).tarballs);
  await box.ok("stop", "--keep-browsers");

  assert.equal((await box.up("agent")).cdp_ws, lease.cdp_ws);
  const copy = path.join(box.home, "bin/tabmux");
  assert.ok(fs.readFileSync(path.join(box.env.HOME, ".claude/settings.json"), "utf8").includes(copy));
  assert.ok(fs.readFileSync(copy).equals(fs.readFileSync(newer)));
});

test("the launcher passes on arguments, input, signals and the exit status, on an older Node.js too", async (t) => {
  const box = sandbox(t);
  const launcher = await installWithNpm(box);
  const withoutExec = { NODE_OPTIONS: `--require ${box.file("older.cjs", "delete process.execve;")}` };
  for (const env of [{}, withoutExec]) {
    const run = (script, ...args) => box.spawn(launcher, ["run", "--", "sh", "-c", script, ...args], env);
    const echo = run('echo "$0"; cat; exit 7', "a $b 'c'");
    echo.stdin.end("input");
    assert.deepEqual(await echo.done, { code: 7, signal: null, stdout: "a $b 'c'\ninput", stderr: "" });

    for (const signal of ["SIGTERM", "SIGINT"]) {
      const sleeper = run("echo ready; exec sleep 60");
      await once(sleeper.stdout, "data");
      sleeper.kill(signal);
      assert.equal((await sleeper.done).signal, signal);
    }
  }

  const alone = sandbox(t);
  alone.bin = await installWithNpm(alone, packages.tarballs.slice(-1));
  await alone.refuses(1, /tabmux-linux-\w+, which holds the program, is not installed[^]*--omit=optional/, "status");
});

test("a release has a package for each platform, none with a script, and a formula with each archive's sum", async () => {
  const dist = workshop.folder("release");
  const unixTargets = ["x86_64-unknown-linux-musl", "aarch64-unknown-linux-musl", "x86_64-apple-darwin", "aarch64-apple-darwin"];
  for (const target of unixTargets) {
    const folder = workshop.folder(target);
    workshop.file(`${target}/tabmux`, target);
    await workshop.output("tar", ["-czf", path.join(dist, `tabmux-${target}.tar.gz`), "-C", folder, "tabmux"]);
  }
  const zip = zipSync({ "tabmux.exe": Buffer.from("x86_64-pc-windows-msvc") });
  fs.writeFileSync(path.join(dist, "tabmux-x86_64-pc-windows-msvc.zip"), zip);
  await workshop.output(path.join(REPO, "packaging/assemble.sh"), [dist, "https://example.test/tabmux", "0.1.0"]);

  const filesIn = (folder) => fs.readdirSync(path.join(dist, folder)).toSorted().map((name) => path.join(dist, folder, name));
  const tarballs = filesIn("npm");
  const manifests = [];
  for (const tarball of tarballs) manifests.push(JSON.parse(await workshop.output("tar", ["-xOf", tarball, "package/package.json"])));
  const launcher = manifests.shift();
  assert.deepEqual(launcher.optionalDependencies, Object.fromEntries(manifests.map(({ name, version }) => [name, version])));
  assert.deepEqual(manifests.map(({ os, cpu }) => `${os} ${cpu}`), ["darwin arm64", "darwin x64", "linux arm64", "linux x64", "win32 x64,arm64"]);
  for (const manifest of [launcher, ...manifests]) assert.equal(manifest.scripts, undefined);
  assert.equal(await workshop.output("tar", ["-xOf", tarballs[1], "package/bin/tabmux"]), "aarch64-apple-darwin");
  assert.equal(await workshop.output("tar", ["-xOf", tarballs[5], "package/bin/tabmux.exe"]), "x86_64-pc-windows-msvc");
  assert.deepEqual(
    filesIn("wheels").map((wheel) => wheel.split("-py3-none-")[1]),
    [
      "macosx_10_12_x86_64.whl",
      "macosx_11_0_arm64.whl",
      "manylinux_2_17_aarch64.musllinux_1_1_aarch64.whl",
      "manylinux_2_17_x86_64.musllinux_1_1_x86_64.whl",
      "win_amd64.whl",
    ],
  );

  const formula = fs.readFileSync(path.join(dist, "tabmux.rb"), "utf8");
  for (const target of unixTargets) {
    const sum = hash("sha256", fs.readFileSync(path.join(dist, `tabmux-${target}.tar.gz`)));
    assert.ok(formula.includes(`https://example.test/tabmux/releases/download/v0.1.0/tabmux-${target}.tar.gz"\n      sha256 "${sum}"`), formula);
  }
});
