// Copying logins from profiles that real Chromium wrote.
// Needs: keyring openssl

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { everydayDir, fingerprint, signIn, startEveryday } from "./support/everyday.js";
import { startKeyring } from "./support/keyring.js";
import { REPO, TABMUX, sandbox, until } from "./support/sandbox.js";
import { Web, setting } from "./support/web.js";

const DAY = "Max-Age=86400";
const SHOP = setting("https://shop.test", `sid=hush-shop; ${DAY}`);
const BANK = setting("https://bank.test", `sid=hush-bank; ${DAY}`);

async function setUp(t, urls, config) {
  const box = sandbox(t, config);
  const web = await Web.start(box);
  const cookies = await signIn(box, web.flags, urls);
  return { box, web, cookies, store: path.join(everydayDir(box), "Default/Cookies") };
}

/** The Cookie header that the site gets from a new tab of the lease. */
async function sent(box, lease, url) {
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  return cdp.evaluate((await cdp.open(url)).session, "document.body.innerText");
}

const jarOf = async (box, lease) => (await (await Cdp.connect(box, lease.cdp_ws)).send("Storage.getCookies")).cookies;

test("every attribute survives into a running browser, the source is untouched, and no value is told", async (t) => {
  const box = sandbox(t);
  const web = await Web.start(box);
  const partitioned = (name) => `${name}=hush; Secure; SameSite=None; Partitioned; ${DAY}`;
  web.pages["/embed"] = `<iframe src="${setting("https://shop.test", partitioned("third"))}"></iframe>`;
  const all = await signIn(box, web.flags, [
    setting("https://shop.test", `twin=hush-host; ${DAY}`, `twin=hush-domain; Domain=shop.test; ${DAY}`, "session=hush"),
    setting("https://shop.test", `__Host-a=hush; Secure; Path=/; HttpOnly; ${DAY}`, `__Secure-b=hush; Secure; SameSite=Strict; ${DAY}`),
    setting("https://shop.test", partitioned("first"), `deep=hush; Path=/deep; SameSite=Lax; Priority=High; ${DAY}`, `empty=; ${DAY}`),
    setting("http://app.shop.test", `plain=hush; ${DAY}`, `big=${"x".repeat(4000)}; ${DAY}`),
    "https://other.test/embed",
    setting("https://notshop.test", `sid=hush; ${DAY}`),
  ]);
  const [before, bystander] = [fingerprint(everydayDir(box)), await box.up("bystander")];

  const lease = await box.up("agent", "--sites", "shop.test");
  assert.deepEqual([lease.launched, lease.jar], [false, "private"]);
  assert.deepEqual(lease.logins, [{ site: "shop.test", source: "chromium:Default", copied: 11, local_storage: 0, indexed_db: 0, skipped: {} }]);
  const tidy = (cookies) => cookies.map((cookie) => JSON.stringify({ ...cookie, expires: Math.round(cookie.expires) })).toSorted();
  assert.deepEqual(tidy(await jarOf(box, lease)), tidy(all.filter(({ domain }) => domain !== "notshop.test")));
  assert.match(await sent(box, lease, "https://shop.test/"), /twin=hush-host; twin=hush-domain; session=hush; __Host-a=hush/);
  assert.equal(await sent(box, bystander, "https://shop.test/"), "");

  const told = [await box.ok("up", "--session", "agent", "--sites", "shop.test"), await box.ok("list"), await box.ok("events")];
  assert.match(told[0], /shop.test: copied 11 cookies/);
  const files = fs.readdirSync(box.home, { withFileTypes: true }).filter((entry) => entry.isFile());
  assert.doesNotMatch([...told, ...files.map(({ name }) => fs.readFileSync(path.join(box.home, name), "latin1"))].join(), /hush/);
  assert.deepEqual(fingerprint(everydayDir(box)), before);
});

test("logins are added to a live lease while the source runs, and copied again when Chrome has died", async (t) => {
  const { box, web } = await setUp(t, [SHOP, BANK]);
  await startEveryday(box, ["--headless=new", ...web.flags]);
  const lease = await box.up("agent", "--sites", "shop.test");
  assert.equal(await sent(box, lease, "https://bank.test/"), "");
  assert.match(await box.ok("logins", "add", "bank.test", "--session", "agent"), /bank.test: copied 1 cookie, from chromium:Default\n/);
  assert.equal(await sent(box, lease, "https://bank.test/"), "sid=hush-bank");
  assert.deepEqual((await box.leases())[0].sites, ["shop.test", "bank.test"]);

  process.kill((await box.browsers())[0].pid, "SIGKILL");
  await until("the daemon notices", async () => !(await box.browsers())[0].pid);
  assert.equal(await sent(box, lease, "https://shop.test/"), "sid=hush-shop");
  await box.refuses(1, /session nobody has no such lease/, "logins", "add", "shop.test", "--session", "nobody");
});

test("site rules: parents, denied subdomains, the allow list, and sites as people type them", async (t) => {
  const { box } = await setUp(
    t,
    [
      setting("https://shop.test", `host=1; ${DAY}`, `parent=1; Domain=shop.test; ${DAY}`),
      ...["app", "pay"].map((name) => setting(`https://${name}.shop.test`, `${name}=1; ${DAY}`)),
      setting("https://bücher.test", `book=1; ${DAY}`),
      setting("https://accounts.google.com", `SID=1; ${DAY}`),
      BANK,
    ],
    { denied_sites: ["Pay.Shop.test"], allowed_sites: ["shop.test", "bücher.test", "google.com"] },
  );
  const names = async (lease) => (await jarOf(box, lease)).map(({ name }) => name).toSorted();
  const whole = await box.up("whole", "--sites", " HTTPS://Shop.test:443/cart?x=1 ,");
  assert.partialDeepStrictEqual(whole.logins, [{ site: "shop.test", port: 443, copied: 3, skipped: { denied: 1 } }]);
  assert.deepEqual(await names(whole), ["app", "host", "parent"]);
  assert.deepEqual(await names(await box.up("part", "--sites", "app.shop.test,BÜCHER.test")), ["app", "book", "parent"]);

  for (const [site, why] of [
    ["pay.shop.test", /denied_sites has pay.shop.test/],
    ["bank.test", /not within allowed_sites/],
    ["co.uk", /public suffix/],
    ["*.shop.test", /wildcard/],
    ["claude.ai", /only with --account/],
  ]) {
    await box.refuses(1, why, "up", "--sites", site);
  }
  const google = await box.tabmux(["up", "--session", "google", "--sites", "google.com"]);
  assert.equal(google.code, 0);
  assert.match(google.stderr, /can\s+sign out the original.*kept browser.*mine/s);
});

test("a site with no cookies needs a person, says where to look, and leaves no lease", async (t) => {
  const { box, web, store } = await setUp(t, [SHOP, setting("https://old.test", `sid=1; ${DAY}`)]);
  await signIn(box, [...web.flags, "--profile-directory=Profile 2"], [BANK]);
  const stateFile = path.join(everydayDir(box), "Local State");
  const state = JSON.parse(fs.readFileSync(stateFile, "utf8"));
  state.profile.info_cache["Profile 2"].name = "Büro";
  fs.writeFileSync(stateFile, JSON.stringify(state));
  new DatabaseSync(store).exec("UPDATE cookies SET expires_utc = 13000000000000000 WHERE host_key = 'old.test'");

  await box.refuses(2, /no cookies for shop.test.*Profile 2.*\n.*--from "Default"/, "up", "--sites", "shop.test");
  await box.refuses(2, /no cookies for bank.test.*\n.*--from "Profile 2" \(Büro\)/, "up", "--sites", "shop.test,bank.test", "--from", "Default");
  await box.refuses(2, /skipped: 1 expired.*\n.*Sign in to old.test/, "up", "--sites", "old.test", "--from", "Default");
  await box.refuses(1, /no profile "Nobody".*\n.*logins sources/, "up", "--sites", "shop.test", "--from", "Nobody");
  assert.deepEqual([await box.browsers(), box.leftovers()], [[], []]);

  assert.match(await box.ok("logins", "sources"), /^Profile 2 +Büro \(the default\) +\//m);
  for (const [index, from] of [" büro ", "chromium:profile 2", "Chromium", "last-used", "home/.config/chromium/Profile 2"].entries()) {
    assert.equal((await box.up(`s${index}`, "--sites", "bank.test", "--from", from)).logins[0].copied, 1, from);
  }
});

test("a newer cookie file is read, and one that is locked, lacks a needed column or is corrupt is named as such", async (t) => {
  const { box, store } = await setUp(t, [SHOP]);
  const database = new DatabaseSync(store);
  database.exec("BEGIN EXCLUSIVE");
  await box.refuses(1, /Cookies is locked/, "up", "--sites", "shop.test");
  database.exec("UPDATE meta SET value = 99 WHERE key = 'version'; ALTER TABLE cookies ADD more; ALTER TABLE cookies DROP priority; COMMIT");
  assert.equal(await sent(box, await box.up("newer", "--sites", "shop.test"), "https://shop.test/"), "sid=hush-shop");
  database.exec("ALTER TABLE cookies RENAME encrypted_value TO sealed");
  await box.refuses(1, /unknown version 99/, "up", "--sites", "shop.test");
  fs.writeFileSync(store, "not a database ".repeat(99));
  await box.refuses(1, /Cookies is corrupt/, "up", "--sites", "shop.test");
});

test("cookies under the Secret Service are read through a real gnome-keyring", async (t) => {
  const box = sandbox(t);
  const web = await Web.start(box);
  const keyring = await startKeyring(box);
  await signIn(box, [...web.flags, "--password-store=gnome-libsecret"], [SHOP]);
  assert.ok(fs.readFileSync(path.join(everydayDir(box), "Default/Cookies")).includes("v11"));

  const noBus = await box.tabmux(["up", "--sites", "shop.test"], { DBUS_SESSION_BUS_ADDRESS: undefined });
  assert.match(noBus.stderr, /1 undecryptable.*\n.*Secret Service failed/);

  // A keyring that is stopped stands in for one that is asking the person.
  keyring.kill("SIGSTOP");
  const first = box.spawn(TABMUX, ["up", "--json", "--session", "agent", "--sites", "shop.test"]);
  assert.match(String(await once(first.stderr, "data")), /waiting for the keyring/);
  keyring.kill("SIGCONT");
  assert.equal(await sent(box, JSON.parse((await first.done).stdout), "https://shop.test/"), "sid=hush-shop");

  // It is asked once: later leases do without it.
  keyring.kill("SIGKILL");
  assert.equal(await sent(box, await box.up("second", "--sites", "shop.test"), "https://shop.test/"), "sid=hush-shop");
});

test("a kept browser is a source, running or not, and a throwaway with a shared login does not linger", async (t) => {
  const box = sandbox(t);
  await Web.start(box);
  await sent(box, await box.up("person", "--browser", "work", "--keep"), SHOP);
  const flags = ["--sites", "shop.test", "--from", "browser:work"];
  assert.equal(await sent(box, await box.up("live", ...flags), "https://shop.test/"), "sid=hush-shop");
  await box.ok("down", "--all");

  const owner = box.spawn("sleep", ["300"]);
  const shared = await box.up("later", "--shared", "--owner", String(owner.pid), ...flags);
  assert.equal(await sent(box, shared, "https://shop.test/"), "sid=hush-shop");
  owner.kill();
  await until("the browser is gone, long before its 60 seconds", () => box.leftovers().length === 0, 20_000);
});

test("a script's own launch under `run --sites --only` has the login and the fence", async (t) => {
  const { box, web } = await setUp(t, [SHOP]);
  const script = box.file(
    "script.mjs",
    `import { chromium } from "${REPO}/node_modules/playwright-core/index.mjs";
    const browser = await chromium.launch();
    const page = await browser.newPage();
    await page.goto("https://shop.test/");
    console.log(await page.innerText("body"), await page.goto("https://bank.test/").catch(String));
    await browser.close();`,
  );
  const run = ["run", "--sites", "shop.test", "--only", "shop.test", "--"];
  assert.match(await box.ok(...run, "node", script), /^sid=hush-shop .*bank.test is outside this lease's fence/);
  await box.refuses(1, /neither the logins nor the fence/, ...run, TABMUX, "stand-in", "--dump-dom", "https://bank.test/");
  assert.ok(web.hits.every(({ host }) => host !== "bank.test"));
});

test("a profile that tabmux may not read is reported as that, and no other browser's stands in", async (t) => {
  const { box } = await setUp(t, [SHOP]);
  const main = everydayDir(box);
  fs.cpSync(main, path.join(main, "../microsoft-edge"), { recursive: true, verbatimSymlinks: true });
  const refusal = /not allowed to read .*\.config\/chromium[^]*permissions[^]*--from mine/;
  for (const part of ["", "Default", "Default/Cookies"]) {
    const closed = path.join(main, part);
    fs.chmodSync(closed, 0);
    try {
      await box.refuses(2, refusal, "up", "--sites", "shop.test");
      await box.refuses(2, refusal, "up", "--sites", "shop.test", "--from", path.join(main, "Default"));
      await assert.rejects(box.ok("doctor"), /fail +profiles: tabmux is not allowed to read/);
      if (part !== "Default/Cookies") assert.match((await box.tabmux(["logins", "sources"])).stderr, refusal);
      if (part === "") await box.refuses(2, /chrome:\/\/inspect cannot be seen.*not allowed to read/, "up", "--browser", "mine");
    } finally {
      fs.chmodSync(closed, 0o700);
    }
  }
  assert.match(await box.ok("doctor"), /ok +profiles: 2 found/);
});

test("other browsers, snaps and Flatpaks are sources, and stand in for a main Chrome that is not there", async (t) => {
  const { box } = await setUp(t, [SHOP]);
  const places = {
    vivaldi: ".config/vivaldi",
    "chrome-beta": ".config/google-chrome-beta",
    "chromium-snap": "snap/chromium/common/chromium",
    "brave-flatpak": ".var/app/com.brave.Browser/config/BraveSoftware/Brave-Browser",
  };
  for (const folder of Object.values(places)) fs.cpSync(everydayDir(box), path.join(box.env.HOME, folder), { recursive: true });
  fs.cpSync(path.join(everydayDir(box), "Default"), path.join(box.env.HOME, ".config/opera"), { recursive: true });
  const sourceOf = async (...flags) => (await box.up("agent", "--sites", "shop.test", ...flags)).logins[0].source;
  for (const name of Object.keys(places)) assert.equal(await sourceOf("--from", name), `${name}:Default`);
  assert.match(await sourceOf("--from", "Opera"), /opera$/);
  assert.equal(await sourceOf("--from", "brave:default"), "brave-flatpak:Default");
  assert.equal(await sourceOf("--from", "chromium"), "chromium:Default");

  await box.ok("down", "--all");
  fs.rmSync(everydayDir(box), { recursive: true });
  fs.writeFileSync(path.join(box.env.HOME, places["chromium-snap"], "Default/just-used"), "");
  assert.equal(await sourceOf(), "chromium-snap:Default");
});

test("a lease stays with its source, and is told what a shared or a private jar means", async (t) => {
  const { box } = await setUp(t, [SHOP, BANK]);
  const work = await box.up("person", "--browser", "work", "--keep");
  await sent(box, work, setting("https://shop.test", `sid=work; ${DAY}`));
  const lease = await box.up("agent", "--sites", "shop.test", "--from", "browser:work");
  await sent(box, work, setting("https://shop.test", `sid=renewed; ${DAY}`));
  assert.match(await box.ok("logins", "add", "shop.test", "--session", "agent"), /from browser:work\n/);
  assert.equal(await sent(box, lease, "https://shop.test/"), "sid=renewed");
  await box.refuses(2, /no cookies for bank.test.*work.*\n.*--from "Default"/, "logins", "add", "bank.test", "--session", "agent");
  const copies = (await box.events()).filter(({ event }) => event === "login");
  assert.deepEqual(copies.map(({ source }) => source), ["browser:work", "browser:work"]);

  const nested = await box.up("nested", "--sites", "shop.test:443", "--from", "Default");
  await box.ok("logins", "add", "shop.test", "--from", "browser:work", "--session", "nested");
  const cdp = await Cdp.connect(box, nested.cdp_ws);
  const inNewContext = await cdp.send("Storage.getCookies", await cdp.send("Target.createBrowserContext"));
  assert.deepEqual(inNewContext.cookies.map(({ value }) => value), ["renewed"]);
  await box.ok("down", "--session", "nested");

  const fenced = await box.up("fenced", "--browser", "work", "--only", "shop.test");
  assert.match(fenced.notices.join(), /--sites shop.test --from browser:work/);

  await box.up("first");
  const added = await box.tabmux(["logins", "add", "bank.test", "--session", "first"]);
  assert.match(added.stderr, /every lease in that jar .* is signed in too/);
  assert.match(added.stderr, /you may be signed out too.*logins save/);
  assert.match((await box.up("later")).notices.join(), /signed in to bank.test/);
  await box.ok("down", "--session", "first");
  const sites = Object.fromEntries((await box.leases()).map((it) => [it.session, it.sites]));
  assert.deepEqual(sites, { agent: ["shop.test"], fenced: [], later: ["bank.test"], person: [] });

  await box.ok("logins", "add", "bank.test", "--session", "person");
  await box.ok("stop");
  await box.up("tomorrow", "--browser", "work");
  assert.deepEqual((await box.leases())[0].sites, ["bank.test"]);
});
