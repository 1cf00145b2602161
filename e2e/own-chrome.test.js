// What cannot be shared gets a Chrome of its own, and what leases would have in common is kept apart.
// Needs: headless-shell

import assert from "node:assert/strict";
import { test } from "node:test";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { HEADLESS_SHELL } from "./support/browsers.js";
import { Cdp } from "./support/cdp.js";
import { DEVTOOLS_MCP, mcpServer } from "./support/mcp.js";
import { enterRun } from "./support/run.js";
import { sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

async function setUp(t, config) {
  const box = sandbox(t, config);
  return { box, site: await Site.start(box), options: { executablePath: (await box.ok("chrome-path")).trim(), env: box.env } };
}

function writeExtension(box, worker) {
  box.folder("extension");
  const manifest = { manifest_version: 3, name: "a", version: "1", background: { service_worker: "worker.js" }, permissions: ["proxy"], host_permissions: ["<all_urls>"] };
  box.file("extension/manifest.json", JSON.stringify(manifest));
  box.file("extension/worker.js", worker);
  return box.folder("extension");
}

test("a launcher's own profile is listed and lasts, and a login copied into it does not", async (t) => {
  const { box, site, options } = await setUp(t);
  const source = await Cdp.connect(box, (await box.up("person", "--browser", "source", "--keep")).cdp_ws);
  await source.open(site.url("login", "person"));
  const profile = box.folder("profile");
  const visit = async (env, expression) => {
    const context = await chromium.launchPersistentContext(profile, { ...options, env });
    const [page, ...others] = context.pages();
    await page.goto(site.url("page", "a"));
    const own = (await box.browsers()).find(({ name }) => name.startsWith("own-"));
    assert.deepEqual([others, own.profile_dir, own.leases.map(({ tabs }) => tabs)], [[], profile, [1]]);
    await assert.rejects(chromium.launchPersistentContext(`${profile}/`, options), /profile folder is in use/);
    return page.evaluate(expression).finally(() => context.close());
  };
  const run = await enterRun(box, ["--sites", "127.0.0.1", "--from", "browser:source"], {});
  assert.equal(await visit(run.env, `document.cookie = "kept=1; max-age=600"; document.cookie`), "login=hush-cookie; kept=1");
  // Chrome has saved the profile and exited by the time that the launcher's browser has closed.
  assert.deepEqual(box.processes().filter(({ command }) => command.includes(profile) && !command.includes("--type=")), []);
  assert.equal(await visit(box.env, "document.cookie"), "kept=1");
});

test("a launch with an extension gets its worker, and that cannot leave the fence even by setting the proxy", async (t) => {
  const { box, site, options } = await setUp(t);
  writeExtension(box, "self.loaded = true");
  const run = await enterRun(box, ["--only", "localhost"], {});
  // The path is relative to the launcher's folder.
  const script = box.file("launch", `#!/bin/sh\ncd ${box.dir} && exec '${options.executablePath}' "$@"`);
  const args = ["--disable-extensions-except=extension", "--load-extension=extension"];
  const context = await chromium.launchPersistentContext("", { executablePath: script, env: run.env, args });
  const worker = context.serviceWorkers()[0] ?? (await context.waitForEvent("serviceworker"));
  const reach = (origin, who) => worker.evaluate(`fetch("${origin}/note?who=${who}&came=1").catch(() => {}).then(() => self.loaded)`);
  assert.equal(await reach(site.otherOrigin, "inside"), true);
  await reach(site.origin, "outside");
  await worker.evaluate(`chrome.proxy.settings.set({ value: { mode: "direct" } })`);
  await reach(site.origin, "direct");
  assert.deepEqual(site.seen, { inside: { came: "1" } });

  await context.close();
  await run.end();
  await until("nothing is left", () => box.leftovers().length === 0);
});

test("a refusal is in the events, and the remedy that it names works", async (t) => {
  const { box, site } = await setUp(t);
  const path = writeExtension(box, "");
  const shared = await Cdp.connect(box, (await box.up("agent")).cdp_ws);
  await shared.open(site.url("page", "a"));
  await assert.rejects(shared.send("Extensions.loadUnpacked", { path }), /--own/);
  const refusal = await until("it is logged", async () => (await box.events()).find(({ event }) => event === "refusal"));
  assert.deepEqual([refusal.session, /Extensions.loadUnpacked.*--own/.test(refusal.reason)], ["agent", true]);
  await box.refuses(1, /--label/, "up", "--session", "agent", "--own");

  const lease = await box.up("agent", "--own", "--label", "two");
  assert.equal((await box.up("agent", "--label", "two")).cdp_ws, lease.cdp_ws);
  await box.refuses(1, /belongs to one lease/, "up", "--browser", lease.browser);
  const own = await Cdp.connect(box, lease.cdp_ws);
  const { id } = await own.send("Extensions.loadUnpacked", { path });
  await until("its worker is listed", async () => (await own.targets("service_worker")).some(({ url }) => url.includes(id)));
  await own.open("chrome://settings");

  // The next daemon finds the lease with all of its browser.
  await box.ok("stop", "--keep-browsers");
  const later = await Cdp.connect(box, (await box.up("agent", "--label", "two")).cdp_ws);
  assert.deepEqual((await later.targets()).map(({ url }) => url).toSorted(), ["about:blank", "chrome://settings/"]);
  await box.ok("down", "--all");
  assert.deepEqual(box.leftovers(), []);
});

test("two leases trace at once, and each gets its own page and nothing of the other's", async (t) => {
  const { box, site, options } = await setUp(t);
  const pages = [];
  while (pages.length < 2) pages.push((await (await puppeteer.launch(options)).pages())[0]);
  const load = (page, who) => page.goto(site.url("job", who));
  await pages[0].tracing.start({ screenshots: true });
  const waiting = pages[1].tracing.start({ categories: ["navigation", "loading", "netlog", "disabled-by-default-devtools.timeline"] });
  await Promise.all([load(pages[0], "first"), load(pages[1], "second")]);
  const first = Buffer.from(await pages[0].tracing.stop()).toString();
  await waiting;
  await Promise.all([load(pages[0], "first"), load(pages[1], "second")]);
  const second = Buffer.from(await pages[1].tracing.stop()).toString();
  const whose = (trace) => [JSON.parse(trace).traceEvents.length > 100, trace.includes("who=first"), trace.includes("who=second")];
  assert.deepEqual([whose(first), whose(second)], [[true, true, false], [true, false, true]]);
  assert.equal(box.chromes().length, 1);
  await Promise.all(pages.map((page) => page.browser().close()));
});

test("chrome-devtools-mcp traces its page beside another lease", async (t) => {
  const { box, site } = await setUp(t);
  await (await Cdp.connect(box, (await box.up("neighbour")).cdp_ws)).open(site.url("page", "neighbour"));
  const tool = await mcpServer(box, [], DEVTOOLS_MCP);
  const [, pageId] = /(\d+): .*who=mine/.exec(await tool("new_page", { url: site.url("page", "mine") }));
  const report = await tool("performance_start_trace", { pageId: Number(pageId), reload: true, autoStop: true });
  assert.match(report, /who=mine[^]*LCP: \d+/);
  assert.doesNotMatch(report, /neighbour/);
});

for (const chrome of [undefined, HEADLESS_SHELL]) {
  test(`each launch has a clipboard of its own in ${chrome ? "the shell" : "Chromium"}, and leaves nothing in it`, async (t) => {
    const { box, site, options } = await setUp(t, chrome && { chrome });
    const open = async () => {
      const page = await (await chromium.launch(options)).newPage({ permissions: ["clipboard-read", "clipboard-write"] });
      await page.goto(site.url("page", "a"));
      return page;
    };
    const read = (page) => page.evaluate("navigator.clipboard.readText()");
    const pages = await Promise.all([open(), open(), open()]);
    await Promise.all(pages.map(async (page, index) => {
      for (let round = 0; round < 3; round++) {
        await page.evaluate((text) => navigator.clipboard.writeText(text), `written ${index} ${round}`);
        assert.equal(await read(page), `written ${index} ${round}`);
      }
      await page.fill("#text", `typed ${index}`);
      for (const key of ["a", "x", "v", "v"]) await page.keyboard.press(`ControlOrMeta+${key}`);
      assert.equal(await page.inputValue("#text"), `typed ${index}typed ${index}`);
    }));
    assert.deepEqual(await Promise.all(pages.map(read)), ["typed 0", "typed 1", "typed 2"]);
    assert.equal((await box.browsers()).length, 1);

    await Promise.all(pages.map((page) => page.context().browser().close()));
    const later = await open();
    await later.click("#text");
    assert.equal(await read(later), "");
    await later.context().browser().close();
  });
}
