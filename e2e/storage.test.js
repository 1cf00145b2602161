// localStorage and IndexedDB come with a login, for the named sites alone.
// Needs: headless-shell openssl

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { everydayDir, fingerprint, pageOf, startEveryday } from "./support/everyday.js";
import { sandbox, until } from "./support/sandbox.js";
import { dumpStorage, fillStorage } from "./support/storage.js";
import { Web, listen } from "./support/web.js";

/** Runs in a page. It stores what only Chrome itself can read back. */
async function storeBlobsAndKeys() {
  const key = (extractable) => crypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, extractable, ["encrypt"]);
  const values = [new Blob(["text"], { type: "text/plain" }), new File(["é"], "a.txt"), new RangeError("far"), await key(true)];
  const opening = indexedDB.open("more");
  opening.onupgradeneeded = () => {
    const store = opening.result.createObjectStore("things", { autoIncrement: true });
    for (const value of values) store.put(value);
  };
  await new Promise((done) => (opening.onsuccess = done));
}

async function dumpAt(page, url) {
  await page.goto(url);
  return page.evaluate(dumpStorage);
}

/** The person visits these origins, and each stores its own name. Gives what the first one has. */
async function setUp(t, origins, flags = []) {
  const box = sandbox(t, { denied_sites: ["pay.shop.test"] });
  const web = await Web.start(box);
  const everyday = await startEveryday(box, ["--headless=new", ...web.flags, ...flags]);
  const [page] = await everyday.pages();
  for (const origin of origins.toReversed()) {
    await page.goto(origin);
    await page.evaluate(fillStorage, `hush-${new URL(origin).hostname}`);
  }
  await page.evaluate(storeBlobsAndKeys);
  return { box, web, everyday, page, stored: await page.evaluate(dumpStorage) };
}

/** The files in tabmux's home that have this text, in either of Chrome's encodings. */
function filesWith(box, text) {
  const files = fs.readdirSync(box.home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map((entry) => path.join(entry.parentPath, entry.name)).filter((file) => {
    const bytes = fs.existsSync(file) ? fs.readFileSync(file) : Buffer.alloc(0);
    return bytes.includes(text) || bytes.includes(text, 0, "utf16le");
  });
}

test("storage from a profile", async (t) => {
  const origins = ["https://shop.test", "http://app.shop.test", "https://pay.shop.test", "https://bank.test"];
  const { box, web, everyday, stored } = await setUp(t, origins);
  await everyday.close();
  const before = fingerprint(everydayDir(box));
  const bystander = await Cdp.connect(box, (await box.up("bystander")).cdp_ws);
  web.hits.length = 0;
  const lease = await box.up("agent", "--sites", "shop.test");

  await t.test("has its types intact and comes with no request, no other site's data and no change to the source", async () => {
    assert.partialDeepStrictEqual(lease.logins, [{ copied: 0, local_storage: 8, indexed_db: 962 }]);
    const page = await pageOf(box, lease);
    assert.deepEqual(web.hits.filter(({ host }) => host.endsWith(".test")), []);
    assert.deepEqual(await dumpAt(page, origins[0]), stored);
    assert.match((await dumpAt(page, origins[1])).join(), /hush-app.shop.test/);
    assert.deepEqual([await dumpAt(page, origins[2]), await dumpAt(page, origins[3])], [[], []]);
    assert.deepEqual(await bystander.evaluate((await bystander.open(origins[0])).session, `(${dumpStorage})()`), []);
    assert.deepEqual([filesWith(box, "hush-"), fs.readdirSync(path.join(box.home, "scratch"))], [[], []]);
    assert.deepEqual(fingerprint(everydayDir(box)), before);
  });

  await t.test("is in every context that a client makes, also after a restart of the daemon, and no client sees it put there", async () => {
    const inNewContext = async () => {
      const browser = await chromium.connectOverCDP(lease.cdp_ws);
      assert.deepEqual(await dumpAt(await browser.newPage(), origins[0]), stored);
      await browser.close();
    };
    await inNewContext();
    await box.ok("stop", "--keep-browsers");
    await box.ok("list");
    await inNewContext();
    const cdp = await Cdp.connect(box, lease.cdp_ws);
    await cdp.send("Target.setDiscoverTargets", { discover: true, filter: [{}] });
    cdp.heard.length = 0;
    await cdp.send("Target.createBrowserContext");
    assert.deepEqual(cdp.heard.filter(({ method }) => method === "Target.targetCreated"), []);
  });

  await t.test("is renewed under an open page and its service worker, which hear nothing of it", async () => {
    web.pages["/worker.js"] = "onfetch = (event) => event.respondWith(fetch('/through-worker'))";
    const page = await pageOf(box, lease);
    await page.goto(origins[0]);
    await page.evaluate("navigator.serviceWorker.register('/worker.js').then(() => navigator.serviceWorker.ready).then(() => (localStorage.token = 'old'))");
    await box.ok("logins", "add", "shop.test", "--session", "agent");
    await page.waitForFunction("localStorage.token === 'hush-shop.test'", { polling: 20 });
    assert.ok(web.hits.every((hit) => hit.path !== "/through-worker"));
  });

  await t.test("goes through Playwright's storage state, and into the headless shell and a Chrome of the lease's own", async () => {
    const browser = await chromium.connectOverCDP((await box.up("writer", "--private")).cdp_ws);
    const page = await browser.newPage();
    await page.goto(origins[0]);
    const dates = "new Promise((done) => Object.assign(indexedDB.open('d'), { onsuccess: done, onupgradeneeded() { this.result.createObjectStore('s').put({ at: new Date(5), bytes: new Uint8Array([7]), list: [new Map([[1, 2]])] }, [1]) } }))";
    await page.evaluate(`${dates}.then(() => {})`);
    const written = await page.evaluate(dumpStorage);
    await page.context().storageState({ path: path.join(box.dir, "state.json"), indexedDB: true });
    await browser.close();
    const flags = ["--sites", "shop.test", "--from", "state.json"];
    assert.deepEqual(await dumpAt(await pageOf(box, await box.up("own", "--own", ...flags)), origins[0]), written);
    box.configure({ ...box.config, chrome: "chromium-headless-shell" });
    assert.deepEqual(await dumpAt(await pageOf(box, await box.up("shell", "--browser", "shell", ...flags)), origins[0]), written);
  });

  await t.test("is put in with not even a connection to the site", async () => {
    let connections = 0;
    const origin = `http://localhost:${await listen(box, http.createServer().on("connection", () => connections++))}`;
    box.file("local.json", JSON.stringify({ origins: [{ origin, localStorage: [{ name: "a", value: "b" }] }] }));
    await pageOf(box, await box.up("quiet", "--sites", "localhost", "--from", "local.json"));
    assert.equal((await box.json("logins", "save", "quiet", "--session", "quiet")).logins[0].local_storage, 1);
    assert.equal(connections, 0);
  });

  await t.test("that Chrome refuses is reported, and not counted", async () => {
    const refused = { name: "bad", version: 1, stores: [{ name: "s", records: [{ value: "hush, with no key" }] }] };
    box.file("bad.json", JSON.stringify({ cookies: [{ name: "__Host-id", value: "insecure", domain: "shop.test" }], origins: [{ origin: origins[0], localStorage: [{ name: "a", value: "b" }], indexedDB: [refused] }] }));
    const [login] = (await box.up("bad", "--sites", "shop.test", "--from", "bad.json")).logins;
    assert.deepEqual([login.copied, login.skipped, login.local_storage, login.indexed_db], [0, { rejected: 1 }, 1, 0]);
    assert.deepEqual(login.left_out, ['at https://shop.test, Chrome did not take the database "bad" (DataError)']);
  });
});

test("a running Chrome that keeps its storage in SQLite is read, and what is too large or cannot leave is named", async (t) => {
  const { box, page, stored } = await setUp(t, ["https://shop.test"], ["--enable-features=DomStorageSqlite,IdbSqliteBackingStore"]);
  await page.evaluate(async () => {
    const store = (name, value) => new Promise((done) => Object.assign(indexedDB.open(name), {
      onsuccess: done,
      onupgradeneeded() {
        this.result.createObjectStore("s").put(value, 1);
      },
    }));
    await store("cache", new Uint8Array(7 << 20));
    await store("vault", await crypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, false, ["encrypt"]));
  });
  await box.up("agent", "--private");
  const { logins } = await until("Chrome has written its localStorage", async () => {
    const added = await box.json("logins", "add", "shop.test", "--session", "agent");
    return added.logins[0].local_storage && added;
  });
  assert.ok(fs.existsSync(path.join(everydayDir(box), "Default/LocalStorage")));
  assert.match(logins[0].left_out.toSorted().join("\n"), /1 of the records in the database "vault".*not extractable\n.*the database "cache" is over 8 MB$/);
  const copied = await dumpAt(await pageOf(box, await box.up("agent")), "https://shop.test");
  assert.deepEqual(copied, [...stored, '["vault",1,"s",null,false,[]]']);
});

test("a daemon that dies while it reads leaves no other site's data, and the next one removes the rest", async (t) => {
  const { box, everyday } = await setUp(t, ["https://shop.test", "https://bank.test"]);
  await everyday.close();
  await box.up("first");
  const { pid } = await box.json("status");
  const taking = box.spawn(box.bin, ["up", "--sites", "shop.test"]);
  await until("the copy is there", () => box.processes().some(({ command }) => command.includes("/scratch/")));
  taking.kill("SIGKILL");
  process.kill(pid, "SIGKILL");
  assert.deepEqual(filesWith(box, "hush-bank"), []);
  assert.notDeepEqual(fs.readdirSync(path.join(box.home, "scratch")), []);
  await box.ok("list");
  await until("the copy is gone", () => fs.readdirSync(path.join(box.home, "scratch")).length === 0);
});
