// What befalls the extension, and the person's Chrome, while agents work there.
// Needs: desktop
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Cdp } from "./support/cdp.js";
import { writeExtension } from "./support/claude.js";
import { everydayDir } from "./support/everyday.js";
import { Person, atHome } from "./support/person.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";

const MINE = ["--browser", "mine"];

/** An extension that, like a password manager, puts a frame of its own into a page. */
function writeIntruder(box) {
  const manifest = {
    content_scripts: [{ matches: ["http://*/*"], js: ["page.js"] }],
    web_accessible_resources: [{ resources: ["frame.html"], matches: ["http://*/*"] }],
  };
  const script = `addEventListener("intrude", () => {
    const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: chrome.runtime.getURL("frame.html") }));
    setTimeout(() => frame.remove(), 3000);
  })`;
  return writeExtension(box, "intruder", manifest, { "frame.html": "Fill in?", "page.js": script }).dir;
}

test("the way into the person's Chrome heals", async (t) => {
  const box = sandbox(t);
  const { site, person, desktop } = await atHome(box, { extensions: [writeIntruder(box)] });
  const before = await person.belongings();
  const lease = await box.up("steady", ...MINE);
  let cdp = await Cdp.connect(box, lease.cdp_ws);
  const [{ targetId }] = await cdp.targets();
  let { session } = await cdp.load(targetId, site.url("page", "steady"));
  await cdp.evaluate(session, "window.kept = 42");
  const goesOn = async () => {
    await until("the tab answers", () => cdp.evaluate(session, "trusted = false, kept").catch(() => {}), 15_000);
    await until("a click lands", () => cdp.click(session, "#button").then(() => cdp.evaluate(session, "trusted")).catch(() => {}));
    assert.equal((await person.belongings()).groups.length, 1);
  };
  const pending = () => cdp.evaluate(session, "new Promise(() => {})");

  await t.test("the extension refuses by itself what no daemon may ask", async () => {
    const theirs = (await person.cdp.targets()).find(({ title }) => title === "person").targetId;
    const host = path.join(box.home, "bin/native-host");
    const real = fs.readFileSync(host);
    const calls = [
      ["Runtime.evaluate", { expression: "1" }, theirs], ["Target.closeTarget", { targetId: theirs }], ["Tabmux.attach", { targetId: theirs }],
      ["Page.bringToFront", {}, targetId], ["Storage.getCookies", {}, targetId], ["Page.navigate", { url: "file:///" }, targetId],
    ];
    box.file("rogue.cjs", `for (const [index, [method, params, sessionId]] of ${JSON.stringify(calls)}.entries()) {
      const json = Buffer.from(JSON.stringify("." + JSON.stringify({ id: index + 1, method, params, sessionId })));
      process.stdout.write(Buffer.concat([new Uint8Array(new Uint32Array([json.length]).buffer), json]));
    }
    let heard = "";
    process.stdin.on("data", (data) => {
      heard += data;
      if (heard.split('{\\\\"id').length > ${calls.length}) require("fs").writeFileSync("${box.dir}/heard", heard), process.exit();
    });`);
    fs.writeFileSync(host, `#!/bin/sh\nexec ${process.execPath} ${box.dir}/rogue.cjs`);
    await person.cdp.send("Target.closeTarget", { targetId: await person.worker() });
    await until("all is answered", () => fs.existsSync(`${box.dir}/heard`)).finally(() => fs.writeFileSync(host, real));
    assert.equal(fs.readFileSync(`${box.dir}/heard`, "latin1").match(/error.{0,60}(No target|extension refuses)/g).length, calls.length);
    await goesOn();
  });
  await t.test("after more quiet than Chrome allows a worker", () => sleep(35_000).then(goesOn));
  await t.test("when the worker is stopped, and when the extension is reloaded", async () => {
    const stop = async () => person.cdp.send("Target.closeTarget", { targetId: await person.worker() });
    for (const upset of [stop, () => person.inWorker("void setTimeout(() => chrome.runtime.reload(), 100)")]) {
      const failed = assert.rejects(pending(), /tabmux: /);
      await upset();
      await failed;
      await goesOn();
    }
  });
  await t.test("when the daemon is killed", async () => {
    process.kill((await box.json("status")).pid, "SIGKILL");
    await cdp.closed;
    cdp = await until("the lease's URL answers", () => Cdp.connect(box, lease.cdp_ws).catch(() => {}), 15_000);
    session = await cdp.attach(targetId);
    await goesOn();
  });
  await t.test("when the person cancels the debugging bar", async () => {
    let why = "";
    pending().catch((error) => (why = error.message));
    await desktop.focus("person");
    const window = await desktop.xdotool("getactivewindow");
    // The bar's close button is at its right end, and does what Cancel does.
    const width = Number(/WIDTH=(\d+)/.exec(await desktop.xdotool("getwindowgeometry", "--shell", window))[1]);
    await until("the bar is cancelled", () => desktop.xdotool("mousemove", "--window", window, `${width - 30}`, "114", "click", "1").then(() => sleep(400)).then(() => why));
    assert.match(why, /cancelled Chrome's debugging bar/);
    await goesOn();
  });
  await t.test("while another extension's frame is in the page", async () => {
    const other = await Cdp.connect(box, (await box.up("other", ...MINE)).cdp_ws);
    const page = await other.open(site.url("page", "other"));
    await cdp.evaluate(session, `void setTimeout(() => dispatchEvent(new Event("intrude")), 100)`);
    await until("the reason is given", () => cdp.evaluate(session, "0").catch((error) => /another extension/.test(error.message)));
    assert.equal(await other.evaluate(page.session, "document.title"), "page other");
    await box.ok("down", "other");
    await goesOn();
  });
  await t.test("twenty agents that die leave no tab and no group", async () => {
    await box.ok("down", "--all");
    const owner = box.spawn("sleep", ["600"]);
    for (let index = 0; index < 20; index++) {
      const agent = await Cdp.connect(box, (await box.up(`dying${index}`, ...MINE, "--owner", `${owner.pid}`, "--purpose", "doomed-group")).cdp_ws);
      if (index % 5) continue;
      await agent.evaluate((await agent.open(site.url("page", "dying"))).session, "popup.click()");
      await until("the popup is the lease's", async () => (await agent.targets()).length === 3);
    }
    owner.kill("SIGKILL");
    await until("all is as it was", async () => JSON.stringify(await person.belongings()) === JSON.stringify(before));
    person.chrome.kill("SIGINT");
    await until("Chrome has quit", () => person.chrome.exitCode !== null || person.chrome.signalCode);
    await until("the daemon has noticed", async () => (await box.json("status")).mine.length === 0);
    const again = await Person.open(box, "--restore-last-session");
    // A call to a worker that is still starting may never be answered.
    await until("the extension is back", async () => (await box.json("status")).mine.length > 0);
    await until("the person's tab is back", async () => (await again.cdp.targets()).some(({ title }) => title === "person"));
    const { tabs, groups } = await again.belongings();
    assert.deepEqual([tabs.length, groups], [1, []]);
    // A saved group shows on the bookmarks bar, which this page of Chrome's lists.
    const internals = await again.cdp.open("chrome://tab-search.top-chrome/");
    await sleep(1000);
    const text = "(function text(node) { return node.textContent + [...node.querySelectorAll('*')].map((it) => (it.shadowRoot ? text(it.shadowRoot) : '')).join('') })(document.body)";
    assert.match(await again.cdp.evaluate(internals.session, text), /person/);
    assert.doesNotMatch(await again.cdp.evaluate(internals.session, text), /doomed-group/);
  });
});

test("a second profile must be named, and a stale extension is called so", async (t) => {
  const box = sandbox(t);
  const { site, person } = await atHome(box);
  const worker = path.join(box.home, "extension/worker.js");
  const dir = box.folder("second");
  fs.writeFileSync(path.join(dir, "Local State"), JSON.stringify({ profile: { info_cache: { Default: { name: "Work" } } } }));
  const second = await Person.open(box, site.url("person", "second"), { dir });
  const names = async () => (await box.json("status")).mine.map(({ name }) => name);
  await until("both are connected", async () => (await names()).length === 2);
  await box.refuses(1, /several profiles[^]*mine:/, "up", ...MINE);
  await box.refuses(1, /no connected profile/, "up", "--browser", "mine:nobody");
  const counts = [];
  for (const name of await names()) {
    await Cdp.connect(box, (await box.up("named", "--browser", name.toUpperCase())).cdp_ws);
    counts.push((await person.tabs()).length + (await second.tabs()).length);
  }
  assert.deepEqual([counts, (await second.tabs()).length], [[3, 4], 2]);
  await box.ok("down", "--all");
  second.chrome.kill("SIGINT");

  fs.writeFileSync(worker, fs.readFileSync(worker, "utf8").replace("PROTOCOL = 1", "PROTOCOL = 0"));
  await person.inWorker("void setTimeout(() => chrome.runtime.reload(), 100)");
  await until("it is stale", async () => (await box.json("status")).mine.map(({ state }) => state).join() === "stale");
  await box.refuses(2, /stale[^]*doctor --fix/, "up", ...MINE);
  await box.ok("doctor", "--fix");
  await box.up("fresh", ...MINE);
});

test("the service, the launcher and the watch", async (t) => {
  const box = sandbox(t);
  const [log, bin] = [path.join(box.dir, "calls"), box.folder("bin")];
  box.env.PATH = `${bin}:${box.env.PATH}`;
  box.file("bin/systemctl", "#!/bin/sh\necho no bus >&2; exit 1");
  await box.refuses(2, /no bus[^]*systemctl --user/, "setup", "service");
  box.file("bin/systemctl", `#!/bin/sh\necho "$@" >> ${log}
    case "$2" in enable | restart) setsid ${TABMUX} serve --take-over </dev/null >/dev/null 2>&1 & esac`);
  assert.match(await box.ok("setup", "service"), /The daemon runs now/);
  await box.up("agent");
  const [before, [browser]] = [await box.json("status"), await box.browsers()];
  assert.match(await box.ok("stop", "--keep-browsers"), /The service has started it again/);
  const after = await box.json("status");
  assert.deepEqual([after.pid === before.pid, after.on_demand, (await box.browsers())[0].pid], [false, false, browser.pid]);
  await box.ok("stop");
  const unit = path.join(box.env.HOME, ".config/systemd/user/tabmux.service");
  assert.ok(fs.readFileSync(unit, "utf8").includes(`ExecStart="${TABMUX}" serve`));
  await box.ok("setup", "service", "--remove");
  assert.match(fs.readFileSync(log, "utf8"), /enable --now tabmux[^]*disable --now tabmux/);

  await box.ok("setup", "watch");
  box.file("bin/zenity", `#!/bin/sh\necho asked >> ${log}; until [ -e ${box.dir}/yes ]; do sleep 0.1; done`);
  const real = (await box.json("config")).chrome;
  box.configure({ main_chrome_dir: everydayDir(box), chrome: box.file("bin/chromium", `#!/bin/sh\nexec ${real} --no-sandbox --no-first-run --password-store=basic --host-resolver-rules="MAP * ~NOTFOUND, EXCLUDE 127.0.0.1" "$@"`) });
  const { person, desktop, site } = await atHome(box);
  await person.cdp.send("Target.closeTarget", { targetId: await person.worker() });
  await until("the offer is made", () => fs.readFileSync(log, "utf8").includes("asked"));
  await person.worker();
  box.file("yes", "");
  await person.chrome.done;
  const lock = () => Number(fs.readlinkSync(path.join(everydayDir(box), "SingletonLock")).split("-").at(-1));
  await until("the tab is back", () => desktop.shows("person"));
  box.defer(() => process.kill(lock(), "SIGINT") && until("it has quit", () => desktop.shows("p").then((it) => !it)).then(() => sleep(1000)));
  assert.match(fs.readFileSync(`/proc/${lock()}/cmdline`, "utf8"), /--silent-debugger-extension-api/);
  assert.equal(fs.readFileSync(log, "utf8").match(/asked/g).length, 1);

  await box.ok("setup", "launcher");
  const entry = fs.readFileSync(path.join(box.env.HOME, ".local/share/applications/tabmux-browser.desktop"), "utf8");
  await box.output(/Exec="(.*)"/.exec(entry)[1], [site.url("page", "link")]);
  await until("the link opens", () => desktop.shows("page link"));
  await box.ok("setup", "all", "--remove");
  assert.deepEqual(fs.globSync(`${box.env.HOME}/{.config,.local/share}/**/tabmux*`), []);
});
