// Claude accounts, headed, against stand-ins for claude.ai and its extension.
// Needs: desktop openssl

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { playClaude, press, quit, writeExtension } from "./support/claude.js";
import { Desktop } from "./support/desktop.js";
import { everydayDir, fingerprint, signIn } from "./support/everyday.js";
import { Sandbox, TABMUX, sandbox, until } from "./support/sandbox.js";
import { Web, setting } from "./support/web.js";

const STORE = "chromewebstore.google.com";

test("from an empty home to two agents in an account's browser, and out again", async (t) => {
  const box = sandbox(t, { "accounts.work": "Default", "accounts.side.badge": "S2", identity_refresh_seconds: 2 });
  const web = await Web.start(box);
  const extension = playClaude(box, web);
  const config = box.config;
  await signIn(box, web.flags, [
    setting("https://claude.ai", "sessionKey=hush-work; Max-Age=864000; Secure; HttpOnly"),
    ...["shop", "bank"].map((name) => setting(`https://${name}.test`, `sid=hush-${name}; Max-Age=86400`)),
  ]);
  const [source, desktop] = [fingerprint(everydayDir(box)), await Desktop.start(box)];
  const templates = path.join(box.home, "templates");
  const template = (...args) => box.spawn(TABMUX, ["template", ...args]);
  const windows = () => box.chromes().filter(({ command }) => command.includes(templates));
  let device = "";

  await t.test("each missing step is named, with exit code 2", async () => {
    await box.refuses(2, /there is none yet\n.*template init/, "up", "--account", "work", "--no-graft");
    await box.refuses(1, /no account nobody \(known: side, work\)/, "up", "--account", "nobody", "--no-graft");
    await box.refuses(1, /--sites H,H, or pass --no-graft/, "up", "--account", "work");
    await box.refuses(1, /cannot go with --private/, "up", "--account", "work", "--no-graft", "--private");
    await box.refuses(1, /cannot go with --only/, "up", "--account", "work", "--no-graft", "--only", "shop.test");
  });

  await t.test("init opens an undebugged window, and can be interrupted", async () => {
    const first = template("init");
    await until("the store shows", () => desktop.shows(STORE));
    assert.deepEqual(windows().map(({ command }) => /remote-debugging|enable-automation/.test(command)), [false]);
    await box.refuses(1, /another tabmux command is working on the base/, "template", "init");
    first.kill("SIGINT");
    assert.match((await first.done).stderr, /Add to Chrome.*Ctrl-C.*interrupted/s);
    assert.deepEqual([windows(), fs.readdirSync(path.join(templates, ".work"))], [[], []]);

    const second = template("init");
    await quit(desktop, STORE);
    assert.match((await second.done).stdout, /The base is ready/);
    assert.deepEqual((await box.json("template", "check")).base.extensions, [extension.id]);
  });

  await t.test("a rebuild that holds a login, a pairing or too few extensions leaves the old base", async () => {
    const before = fingerprint(path.join(templates, "_base"));
    box.configure({ ...config, web_store_url: "https://claude.ai/login#" });
    const rebuild = template("init", "--rebuild", "--with", "a".repeat(32));
    await press(desktop, web, { title: "Sign in with", key: "p", path: "/paired" });
    await press(desktop, web, { title: "Sign in with", key: "s", path: "/signed-in" });
    await quit(desktop, "claude.ai");
    const { code, stderr } = await rebuild.done;
    assert.match(stderr, /discarded.*a{32} is not installed; it holds a pairing; it holds a login or cookies for claude.ai/);
    assert.deepEqual([code, fingerprint(path.join(templates, "_base"))], [2, before]);
  });

  await t.test("add-extension adds to the base", async () => {
    const second = writeExtension(box, "second", {}, {});
    box.configure({ ...config, chrome_args: [...web.flags, `--load-extension=${extension.dir},${second.dir}`] });
    const adding = template("add-extension", `https://${STORE}/detail/second/${second.id}?hl=en`);
    await quit(desktop, STORE);
    assert.equal((await adding.done).code, 0);
    assert.ok((await box.json("template", "list")).base.extensions.includes(second.id));
    box.configure(config);
  });

  await t.test("identities come from the main Chrome or from a person, and gc refreshes one that is due", async () => {
    assert.match(await box.ok("template", "identity", "seed", "work"), /work: not ready, not paired, signed in until/);
    await box.refuses(2, /side has no claude.ai login.*\n.*identity login side/, "template", "check", "side");
    const login = template("identity", "login", "side");
    await press(desktop, web, { title: "Sign in", key: "s", path: "/signed-in" });
    await quit(desktop, "claude.ai");
    assert.match((await login.done).stdout, /side: .*signed in until.*identity from login/);

    assert.equal((await box.json("gc")).refreshed, null);
    box.configure({ ...config, identity_refresh_hours: 0.00001 });
    web.hits.length = 0;
    assert.equal((await box.json("gc")).refreshed, "work");
    assert.deepEqual([...new Set(web.hits.filter(({ host }) => host === "claude.ai").map(({ cookie }) => cookie))], ["sessionKey=hush-work"]);
    box.configure(config);
    assert.match(await box.ok("template", "identity", "refresh", "--all", "--if-older-than", "1"), /No account needs that/);
    assert.match(await box.ok("template", "identity", "refresh", "side"), /refreshed 20/);
  });

  await t.test("pair keeps the extension's storage, and closes its window", async () => {
    await box.refuses(2, /work is not paired\n.*template pair work/, "template", "check", "work");
    const pairing = template("pair", "work");
    await press(desktop, web, { title: "claude.ai with", key: "p", path: "/paired" });
    [, device] = /Paired work as device (\S+)\./.exec((await pairing.done).stdout);
    assert.deepEqual([(await box.json("template", "check", "work")).accounts[0].ready, windows()], [true, []]);
    assert.match(await box.ok("resolve", device.slice(0, 8).toUpperCase()), /account work's, whose browser is not running/);
    await box.refuses(1, /no running browser/, "attach", "--device-id", device);
  });

  await t.test("agents share the account's browser, with its login and theirs, and the last one out removes it", async () => {
    web.hits.length = 0;
    const purpose = "<b>tickets</b> & more";
    const first = await box.output(TABMUX, ["up", "--account", "work", "--sites", "shop.test", "--purpose", purpose], { CLAUDE_SESSION_ID: "one" });
    assert.ok(first.includes(`select_browser deviceId=${device}`), first);
    await until("the extension is paired and signed in", () => web.hits.some((hit) => hit.query.get("device") === device && hit.cookie === "sessionKey=hush-work"));

    const second = JSON.parse(await box.output(TABMUX, ["up", "--session", "two", "--no-graft", "--json"], { CLAUDE_BROWSER_ACCOUNT: "Work" }));
    assert.deepEqual([second.launched, second.jar, second.device_id], [false, "shared", device]);
    const cdp = await Cdp.connect(box, second.cdp_ws);
    assert.deepEqual((await cdp.send("Storage.getCookies")).cookies.map(({ domain }) => domain).toSorted(), ["claude.ai", "shop.test"]);
    assert.deepEqual((await cdp.targets()).map(({ url }) => url), ["about:blank"]);
    const hook = box.spawn(TABMUX, ["hook", "post-tool"]);
    hook.stdin.end(JSON.stringify({ session_id: "three", tool_name: "mcp__claude-in-chrome__select_browser", tool_input: { deviceId: device } }));
    await hook.done;
    assert.match(await box.ok("resolve", device), /one .*shop.test.*\n.*two .*\n.*three/);

    await until("the card names the window", () => desktop.shows("work .* agents"));
    assert.notEqual(await desktop.xdotool("search", "--class", "^tabmux-work$"), "");
    const { profile_dir } = (await box.browsers())[0];
    const card = fs.readFileSync(path.join(profile_dir, "../card/leases.js"), "utf8");
    assert.ok([purpose, "claude --resume one", "shop.test", "three"].every((text) => card.includes(text)), card);
    assert.ok(!card.includes(second.cdp_ws.slice(-32)));

    await Promise.all(["one", "two"].map((session) => box.ok("down", session)));
    assert.equal(box.chromes().length, 1);
    await box.ok("down", "three");
    assert.deepEqual([box.leftovers(), fingerprint(everydayDir(box))], [[], source]);
    assert.doesNotMatch(await box.ok("events"), /hush/);
  });

  await t.test("the detector and the registry name accounts, and any tab's activity keeps their leases", async () => {
    const registry = box.file("registry.json", `\uFEFF${JSON.stringify({ accounts: { third: { chrome_profile_dir: "Default" } } })}\r\n`);
    box.configure({ ...config, registry, account_detector: "echo 'work : me@example.com'", idle_minutes: 0.05 });
    assert.deepEqual((await box.json("template", "list")).accounts.map(({ name }) => name), ["side", "third", "work"]);
    const lease = await box.up("detected", "--no-graft");
    assert.equal(lease.account, "work");

    web.pages["/busy"] = `<script>let count = 0; setInterval(() => (location.hash = count++), 300)</script>`;
    await desktop.browse("https://shop.test/busy", "acct-work");
    await until("a lease with no account has idled out", async () => {
      if (!(await box.events()).some(({ session }) => session === "plain")) await box.up("plain", "--private", "--headless");
      return (await box.leases()).length === 1;
    });
    assert.equal((await box.leases())[0].session, "detected");
    await desktop.focus("shop.test/busy");
    await desktop.xdotool("key", "ctrl+w");
    await until("the account's lease idles out too", async () => (await box.leases()).length === 0);
    box.configure(config);
  });

  await t.test("each account has a desktop entry for its window class", async () => {
    const entry = path.join(box.env.HOME, ".local/share/applications/tabmux-side.desktop");
    fs.rmSync(entry);
    await box.refuses(1, /an app is not current/, "app", "check");
    await box.ok("app", "build");
    await box.ok("app", "check");
    assert.match(fs.readFileSync(entry, "utf8"), /StartupWMClass=tabmux-side/);
    assert.match(fs.readFileSync(entry.replace(".desktop", ".svg"), "utf8"), />S2</);
  });

  await t.test("config import takes over an old root without writing to it, and overwrites nothing unasked", async () => {
    const fresh = new Sandbox({ idle_minutes: 5 });
    box.defer(() => fresh.close());
    const root = fresh.folder("old root");
    const copy = (from, to) => fs.cpSync(path.join(templates, from), path.join(root, "templates", to), { recursive: true });
    copy("_base", "_base");
    copy("work/pairing", `work/overlay/Default/Local Extension Settings/${extension.id}`);
    copy("work/identity", "work/identity");
    const old = { root, grafter: "graft.py", idle_minutes: 30, extension_id: extension.id, denied_sites: ["bank.test"], registry: null };
    fresh.env.CLAUDE_BROWSER_CONFIG = fresh.file("config.json", JSON.stringify({ ...old, accounts: { work: { profile: "Profile 3", badge: "W" } } }));
    const before = fingerprint(root);

    const done = await fresh.json("config", "import");
    assert.deepEqual(done.copied.toSorted(), ["accounts.work", "denied_sites", "extension_id", "the base", "the identity of work", "the pairing of work"]);
    assert.deepEqual([done.kept, done.left_out.map((line) => line.split(":")[0])], [["idle_minutes = 5, not 30"], ["root", "grafter"]]);
    assert.equal((await fresh.up("agent", "--account", "work", "--no-graft")).device_id, device);
    assert.deepEqual((await fresh.json("config", "import")).copied, []);
    await fresh.ok("config", "import", "--force");
    assert.deepEqual([(await fresh.json("config")).idle_minutes, fingerprint(root)], [30, before]);
    await fresh.refuses(1, /cannot read .*broken.json: .*line 1/, "config", "import", fresh.file("broken.json", "{"));
  });
});
