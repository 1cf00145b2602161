// `logins save`, `logins forget` and `--from saved:NAME`.
// Needs: keyring openssl

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { caller, serve } from "./support/api.js";
import { pageOf } from "./support/everyday.js";
import { startKeyring } from "./support/keyring.js";
import { OFFLINE_FLAGS, sandbox, until } from "./support/sandbox.js";
import { Web, setting } from "./support/web.js";

async function signIn(page, host) {
  await page.goto(setting(`https://${host}`, `sid=hush-${host}`));
  await page.evaluate("localStorage.token = 'hush'");
}

async function loginIn(box, lease, host = "shop.test") {
  const page = await pageOf(box, lease);
  await page.goto(`https://${host}/`);
  return page.evaluate("[document.body.innerText, localStorage.token].join()");
}

const SIGNED_IN = "sid=hush-shop.test,hush";

test("with no keyring", async (t) => {
  const box = sandbox(t, { denied_sites: ["bank.test"] });
  await Web.start(box);
  const { url } = await serve(box);
  const logins = path.join(box.home, "logins");
  const connected = await chromium.connectOverCDP((await box.up("agent", "--private")).cdp_ws);
  box.defer(() => connected.close());
  // This page is in a context of the client's own, and not in the lease's jar.
  const page = await connected.newPage();
  for (const host of ["bank.test", "sso.test", "shop.test"]) await signIn(page, host);

  await t.test("a login is saved for the open tabs' sites, in files of the user's alone, and the command says so", async () => {
    const { stdout, stderr } = await box.tabmux(["logins", "save", "Bot", "--session", "agent"]);
    assert.match(stdout, /^shop.test: saved 1 cookie, 1 localStorage item\nA later lease/);
    assert.match(stderr, /no keyring.*only you can read/);
    for (const name of fs.readdirSync(logins)) {
      assert.equal(fs.statSync(path.join(logins, name)).mode & 0o077, 0);
      assert.doesNotMatch(fs.readFileSync(path.join(logins, name), "utf8"), /hush/);
    }
    assert.match(await box.ok("logins", "sources"), /^saved:bot .* saved \d+ seconds? ago, for shop.test$/m);
    const later = await box.up("later", "--from", " Saved:BOT ");
    assert.deepEqual([later.jar, await loginIn(box, later), await loginIn(box, later, "sso.test")], ["private", SIGNED_IN, ","]);
  });

  await t.test("a save that cannot be whole changes nothing", async () => {
    const before = fs.readFileSync(path.join(logins, "bot.login"));
    await box.refuses(1, /denied_sites has bank.test/, "logins", "save", "bot", "--sites", "bank.test", "--session", "agent");
    await box.refuses(2, /no storage for other.test/, "logins", "save", "bot", "--sites", "shop.test,other.test", "--session", "agent");
    await box.refuses(2, /no cookies for sso.test.*\n.*saved for shop.test/, "up", "--sites", "sso.test", "--from", "saved:bot");
    await box.refuses(1, /--from needs --sites/, "up", "--from", "Default");
    assert.deepEqual(fs.readFileSync(path.join(logins, "bot.login")), before);
  });

  await t.test("a token needs a grant for it, to use it and to save it", async () => {
    const as = async (name, ...grant) => caller(url, (await box.json("token", "create", name, ...grant)).token);
    const [plain, granted] = [await as("plain", "--sites", "shop.test"), await as("granted", "--saved", "bot")];
    for (const request of [{ from: "saved:bot" }, { from: "saved:none" }, { from: "saved:bot", sites: ["shop.test"] }, { from: path.join(logins, "key"), sites: ["shop.test"] }]) {
      assert.equal((await plain("POST /api/v1/leases", { session: "s", ...request })).status, 403);
    }
    assert.equal((await plain("POST /api/v1/logins/save", { session: "s", name: "bot" })).status, 403);
    const lease = (await granted("POST /api/v1/leases", { session: "s", from: "saved:bot" })).body;
    assert.equal(await loginIn(box, lease), SIGNED_IN);
    assert.equal((await granted("POST /api/v1/logins", { session: "s", sites: ["shop.test"] })).body.logins[0].source, "saved:bot");
    assert.equal((await granted("POST /api/v1/logins/save", { session: "s", name: "bot" })).body.replaced, true);
    assert.equal((await granted("POST /api/v1/logins/save", { session: "s", name: "other" })).status, 403);
    await signIn(await pageOf(box, lease), "more.test");
    assert.equal((await granted("POST /api/v1/logins/save", { session: "s", name: "bot" })).status, 403);
    await box.ok("logins", "save", "persons", "--sites", "sso.test", "--session", "agent");
    const prying = await granted("POST /api/v1/leases", { session: "t", from: "saved:bot", sites: ["sso.test"] });
    assert.deepEqual([prying.status, /persons/.test(prying.body.next)], [424, false]);

    // The token has the link of its own ask.
    const { link } = (await granted(`POST /api/v1/leases/${lease.id}/ask`, { message: "Sign in" })).body;
    const answer = await caller(url, link.split("=")[1])(`POST /api/v1/leases/${lease.id}/answer`, { outcome: "done", keep: "other" });
    assert.equal(answer.status, 403);
    await granted(`DELETE /api/v1/leases/${lease.id}`);
  });

  await t.test("after an ask the person can keep the login", async () => {
    await signIn(page, "wiki.test");
    const asking = box.spawn(box.bin, ["ask", "Please sign in", "--session", "agent"]);
    const [link] = /http\S+/.exec(String(await once(asking.stderr, "data")));
    const person = await chromium.launch({ executablePath: (await box.json("config")).chrome, args: OFFLINE_FLAGS, env: box.env });
    box.defer(() => person.close());
    const view = await person.newPage();
    await view.goto(link);
    await view.getByLabel("Keep the login as").fill("bot");
    await view.getByRole("button", { name: "Done" }).click();
    await view.getByText("already, for other sites").waitFor();
    if (process.env.SHOTS) await view.screenshot({ path: `${process.env.SHOTS}/keep.png` });
    await view.getByLabel("Keep the login as").fill("wiki");
    await view.getByRole("button", { name: "Done" }).click();
    await view.getByText("there is no keyring here").waitFor();
    assert.match((await asking.done).stdout, /--from saved:wiki/);
    assert.equal(await loginIn(box, await box.up("tomorrow", "--from", "saved:wiki"), "wiki.test"), "sid=hush-wiki.test,hush");
  });

  await t.test("a forgotten login is gone, also for a lease whose Chrome starts again", async () => {
    await box.ok("logins", "forget", "saved:bot");
    await box.refuses(1, /no saved login bot/, "logins", "forget", "bot");
    await box.refuses(1, /no saved login bot/, "up", "--from", "saved:bot");
    const later = await box.up("later");
    process.kill((await box.browsers())[0].pid, "SIGKILL");
    await until("the daemon notices", async () => !(await box.browsers())[0].pid);
    assert.equal(await loginIn(box, later), ",");
    assert.deepEqual((await box.leases()).find(({ session }) => session === "later").sites, []);
    const events = await box.ok("events", "--json");
    assert.match(events, /login-save[^]*login-forget[^]*login-fail/);
    assert.doesNotMatch(events, /hush/);
  });
});

test("with a real gnome-keyring, the key is there and in no file", async (t) => {
  const box = sandbox(t);
  await Web.start(box);
  const keyring = await startKeyring(box);
  await signIn(await pageOf(box, await box.up("agent", "--private")), "shop.test");
  assert.equal((await box.json("logins", "save", "bot", "--session", "agent")).key, "keyring");
  assert.deepEqual(fs.readdirSync(path.join(box.home, "logins")), ["bot.login"]);
  await box.ok("stop");
  assert.equal(await loginIn(box, await box.up("later", "--from", "saved:bot")), SIGNED_IN);
  await box.ok("stop");
  keyring.kill("SIGKILL");
  await box.refuses(2, /the keyring's, which gave none/, "up", "--from", "saved:bot");
});
