// Signing in to Django's admin, Node-RED and Jupyter, and copying those logins from every kind of source.
// Needs: apps curl firefox

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { startDjango, startJupyter, startNodeRed } from "./support/apps.js";
import { everydayDir, fingerprint, pageOf, startEveryday, startFirefox } from "./support/everyday.js";
import { OFFLINE_FLAGS, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";
import { dumpStorage, fillStorage } from "./support/storage.js";

test("real apps", async (t) => {
  const box = sandbox(t);
  const [django, nodeRed, jupyter] = await Promise.all([startDjango(box), startNodeRed(box), startJupyter(box)]);
  const both = `${django.site},${nodeRed.site}`;
  const usersIn = async (lease) => {
    const page = await pageOf(box, lease);
    const users = [await django.user(page), await nodeRed.user(page)];
    await box.ok("down", "--session", lease.session);
    return users;
  };
  await box.up("keeps-chrome-running");

  await t.test("a sign-in that is not on disk yet is told of, and comes once it is", async () => {
    const everyday = await startEveryday(box, ["--headless=new", ...OFFLINE_FLAGS]);
    const [page] = await everyday.pages();
    await nodeRed.signIn(page, "alice");
    await django.signIn(page, "alice");
    await jupyter.signIn(page, "alice");
    const early = await box.tabmux(["up", "--session", "early", "--sites", both]);
    assert.match(early.stderr, /30 seconds/);
    await everyday.close();

    const before = fingerprint(everydayDir(box));
    const { stdout, stderr } = await box.tabmux(["up", "--session", "early", "--label", "again", "--sites", both]);
    assert.match(stdout, new RegExp(`${nodeRed.site}: copied \\d cookies, \\d localStorage items?, from chromium:Default`));
    assert.doesNotMatch(stderr, /30 seconds/);
    assert.deepEqual(await usersIn(await box.up("early", "--label", "again")), ["alice", "alice"]);
    assert.deepEqual(fingerprint(everydayDir(box)), before);
  });

  await t.test("a port is that port alone, until `allow` adds the neighbour's", async () => {
    const lease = await box.up("fenced", "--sites", django.site, "--only", django.site);
    assert.match(lease.notices.join(), /cookies know no ports/);
    const page = await pageOf(box, lease);
    assert.equal(await django.user(page), "alice");
    const reaches = (url) => fetch(url, { credentials: "include" }).then(() => true, () => false);
    assert.equal(await page.evaluate(reaches, jupyter.url), false);
    await assert.rejects(jupyter.user(page), new RegExp(`tabmux allow ${jupyter.site}`));
    assert.deepEqual((await box.json("allow", "--session", "fenced")).blocked, [jupyter.site]);
    await box.ok("allow", jupyter.site, "--session", "fenced");
    assert.equal(await jupyter.user(page), "alice");
  });

  await t.test("a saved login is an account of the agent's own, in every later lease", async () => {
    const page = await pageOf(box, await box.up("bot", "--private"));
    await django.signIn(page, "bot");
    await nodeRed.signIn(page, "bot");
    const connected = await chromium.connectOverCDP((await box.up("bot")).cdp_ws);
    // Playwright saves the storage of the origins that it has seen loaded.
    await connected.contexts()[0].pages()[0].reload();
    await connected.contexts()[0].storageState({ path: path.join(box.dir, "state.json") });
    await connected.close();
    await box.ok("logins", "save", "bot", "--sites", both, "--session", "bot");
    await box.ok("down", "--session", "bot");
    assert.deepEqual(await usersIn(await box.up("later", "--from", "saved:bot")), ["bot", "bot"]);
  });

  await t.test("files are read as Playwright, curl and wget write them", async () => {
    assert.deepEqual(await usersIn(await box.up("state", "--sites", both, "--from", "state.json")), ["bot", "bot"]);

    const form = `${django.url}login/`;
    const tokenIn = (file) => /csrftoken\t(\w+)/.exec(fs.readFileSync(path.join(box.dir, file), "utf8"))[1];
    const fields = (file) => `username=bot&password=correct-horse&next=/admin/&csrfmiddlewaretoken=${tokenIn(file)}`;
    await box.output("curl", ["-sfc", "curl.txt", form]);
    await box.output("curl", ["-sfc", "curl.txt", "-b", "curl.txt", "-d", fields("curl.txt"), form]);
    const wget = ["-qO-", "--keep-session-cookies", "--save-cookies=wget.txt"];
    await box.output("wget", [...wget, form]);
    await box.output("wget", [...wget, "--load-cookies=wget.txt", `--post-data=${fields("wget.txt")}`, form]);
    for (const file of ["curl.txt", "wget.txt"]) {
      assert.equal(await django.user(await pageOf(box, await box.up(file, "--sites", django.site, "--from", file))), "bot");
    }

    box.file("broken.txt", "# Netscape HTTP Cookie File\r\nlocalhost\tFALSE\t/\tFALSE\thush\tid\thush\r\n");
    const broken = await box.tabmux(["up", "--sites", "localhost", "--from", "broken.txt"]);
    assert.match(broken.stderr, /broken.txt, line 2: its fifth field/);
    assert.doesNotMatch(broken.stderr + (await box.ok("events")), /hush/);
    await box.refuses(1, /no profile or ordinary file .*missing.json/, "up", "--sites", "localhost", "--from", "missing.json");
  });

  await t.test("Firefox is a source, running or not", async () => {
    const plain = (await Site.start(box)).url("page", "storage");
    const { browser, profile } = await startFirefox(box);
    const page = await browser.newPage();
    await page.goto(plain);
    await page.evaluate(fillStorage, "firefox");
    const stored = await page.evaluate(dumpStorage);
    await page.evaluate("document.cookie = 'session=1'");
    await nodeRed.signIn(page, "bot");
    await django.signIn(page, "bot");

    const flags = ["--sites", `${both},${new URL(plain).host}`, "--from"];
    const lease = await until("Firefox has written it all", async () => {
      // Its cookies reach the disk in their own time, and Django's first ones are there before its login.
      const probe = await box.tabmux(["up", "--json", "--session", "probe", ...flags, "firefox"]);
      if (probe.code !== 0 || (await usersIn(JSON.parse(probe.stdout))).includes(null)) return false;
      const { code, stdout } = await box.tabmux(["up", "--json", "--session", "running", ...flags, "firefox"]);
      const taken = code === 0 && JSON.parse(stdout);
      if (taken && taken.logins[1].local_storage && taken.logins[2].local_storage && taken.logins[2].copied) return taken;
      await box.tabmux(["down", "--session", "running"]);
    });
    assert.equal(lease.logins[0].source, "firefox:a1b2c3d4.default-release");
    assert.match(lease.notices.join(), /is running/);
    const copy = await pageOf(box, lease);
    await copy.goto(plain);
    assert.deepEqual(await copy.evaluate(dumpStorage), stored);
    assert.deepEqual(await usersIn(lease), ["bot", "bot"]);

    await browser.close();
    const before = fingerprint(profile);
    assert.deepEqual(await usersIn(await box.up("closed", ...flags, profile)), ["bot", "bot"]);
    assert.doesNotMatch((await box.up("named", ...flags, "firefox:Default-Release")).notices.join(), /is running/);
    assert.deepEqual(fingerprint(profile), before);
    assert.match(await box.ok("logins", "sources"), /^firefox:default-release /m);
  });
});
