// The launch stand-in, with each stock launcher.
// Needs: chromedriver

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { mcpServer } from "./support/mcp.js";
import { OFFLINE_FLAGS, REPO, TABMUX, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

async function setUp(t, config) {
  const box = sandbox(t, config);
  fs.symlinkSync(path.join(REPO, "node_modules"), path.join(box.dir, "node_modules"));
  const executablePath = (await box.ok("chrome-path")).trim();
  return { box, site: await Site.start(box), executablePath, options: { executablePath, env: box.env } };
}

const noLeases = (box) => until("the leases end", async () => (await box.leases()).length === 0, 5000);

/** Scripts that load the page in their first argument, print its title, and wait for their stdin to end. */
const OPEN = {
  playwright: `const browser = await (await import("playwright-core")).chromium.launch();
    const page = await browser.newPage(); await page.goto(url); console.log(await page.title());
    const close = () => browser.close();`,
  puppeteer: `const browser = await (await import("puppeteer-core")).launch({ executablePath: process.env.PUPPETEER_EXECUTABLE_PATH });
    const [page] = await browser.pages(); await page.goto(url); console.log(await page.title());
    const close = () => browser.close();`,
  selenium: `const driver = await new (await import("selenium-webdriver")).Builder().forBrowser("chrome")
      .setChromeOptions(new (await import("selenium-webdriver/chrome.js")).Options().addArguments("--headless=new")).build();
    await driver.get(url); console.log(await driver.getTitle());
    const close = () => driver.quit();`,
};
const script = (box, name) =>
  box.file(`${name}.mjs`, `const url = process.argv[2]; ${OPEN[name]} process.stdin.resume().on("end", close);`);
const SELENIUM_OFFLINE = { SE_OFFLINE: "true", SE_AVOID_STATS: "true" };

test("equal Playwright launches share one Chrome and nothing else, and other flags get another", async (t) => {
  const { box, site, options } = await setUp(t);
  const browsers = await Promise.all([1, 2, 3].map(() => chromium.launch(options)));
  const persistent = await chromium.launchPersistentContext("", options);
  const pages = [...(await Promise.all(browsers.map((browser) => browser.newPage()))), ...persistent.pages()];
  assert.equal(pages.length, 4);
  for (const [index, page] of pages.entries()) {
    await page.goto(site.url("page", `p${index}`));
    assert.equal(await page.evaluate(`document.cookie = "p${index}=1"; document.cookie`), `p${index}=1`);
    await page.goto(`${site.otherOrigin}/page?who=p${index}`);
    // Playwright sets hover with a flag, and the size with two calls.
    assert.deepEqual(await page.evaluate(`[matchMedia("(hover: hover)").matches, innerWidth, innerHeight]`), [true, 1280, 720]);
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
    assert.equal(fs.readFileSync(await download.path(), "utf8"), `report of p${index}`);
  }
  assert.equal(box.chromes().length, 1);
  assert.deepEqual((await box.leases()).map(({ kind, jar, tabs }) => [kind, jar, tabs].join()), Array(4).fill("launch,private,1"));

  const other = await chromium.launch({ ...options, args: ["--user-agent=Other"], env: { ...box.env, TZ: "Asia/Tokyo" } });
  const seen = await (await other.newPage()).evaluate("[navigator.userAgent, new Date().getTimezoneOffset()]");
  assert.deepEqual([seen, box.chromes().length], [["Other", -540], 2]);

  await Promise.all([...browsers, persistent, other].map((browser) => browser.close()));
  assert.deepEqual(await box.leases(), []);
  await box.ok("gc");
  assert.deepEqual(box.leftovers(), []);
});

test("Puppeteer launches by port and by pipe, even with no environment", async (t) => {
  const { box, site, executablePath } = await setUp(t);
  const browsers = await Promise.all([false, true].map((pipe) => puppeteer.launch({ executablePath, pipe, env: { PATH: box.env.PATH, HOME: box.env.HOME } })));
  for (const browser of browsers) {
    const [page, ...others] = await browser.pages();
    await page.goto(site.url("page", "a"));
    await page.click("#button");
    assert.deepEqual([await page.evaluate("trusted"), others], [true, []]);
    assert.equal(Buffer.from(await page.pdf()).toString("latin1", 0, 4), "%PDF");
  }
  assert.equal(box.chromes().length, 1);
  const exits = browsers.map((browser) => once(browser.process(), "exit"));
  await Promise.all(browsers.map((browser) => browser.close()));
  assert.deepEqual(await Promise.all(exits), [[0, null], [0, null]]);
  assert.deepEqual(await box.leases(), []);
});

test("agent-browser and chrome-devtools-mcp launch through it", async (t) => {
  const { box, site, executablePath } = await setUp(t);
  const agent = (...args) => box.output("agent-browser", ["--executable-path", executablePath, ...args]);
  box.defer(() => agent("close"));
  await agent("open", site.url("page", "a"));
  await agent("click", "#button");
  assert.match(await agent("eval", "trusted"), /true/);

  const tool = await mcpServer(box, [], ["chrome-devtools-mcp", "--headless", "--isolated", "--executablePath", executablePath]);
  assert.doesNotMatch(await tool("new_page", { url: site.url("page", "b") }), /who=a/);
  assert.deepEqual((await box.leases()).filter(({ kind }) => kind === "launch").map(({ tabs }) => tabs).toSorted(), [1, 2]);
});

test("Selenium works through it, with its windows, frames, uploads and preferences", async (t) => {
  const { box, site, executablePath } = await setUp(t);
  const { Driver, Options, ServiceBuilder } = await import("selenium-webdriver/chrome.js");
  const folder = box.folder("saved");
  const start = () => {
    const options = new Options().setChromeBinaryPath(executablePath).addArguments("--headless=new");
    options.setUserPreferences({ "download.default_directory": folder, "intl.accept_languages": "fi" });
    const driver = Driver.createSession(options, new ServiceBuilder("chromedriver").setEnvironment(box.env).build());
    box.defer(() => driver.quit());
    return driver;
  };
  const [driver, bystander] = [start(), start()];
  const find = (id) => driver.findElement({ id });
  await driver.get(site.url("job", "s"));
  await find("name").sendKeys("s");
  await find("file").sendKeys(box.file("s.txt", "file of s"));
  await find("ask").click();
  await driver.switchTo().alert().accept();
  await driver.switchTo().frame(find("frame"));
  await find("pressed").click();
  await driver.switchTo().defaultContent();
  await find("popup").click();
  await find("submit").click();
  await until("the form arrives", () => site.seen.s.name);
  assert.deepEqual(site.seen.s, { name: "s", file: "file of s", sure: "true", frame: "true" });
  assert.deepEqual([(await driver.getAllWindowHandles()).length, (await bystander.getAllWindowHandles()).length], [2, 1]);

  await driver.switchTo().newWindow("tab");
  await driver.get(site.url("page", "s"));
  await driver.manage().window().setRect({ width: 700, height: 500 });
  assert.deepEqual(await driver.executeScript("return [navigator.language, innerWidth]"), ["fi", 700]);
  assert.ok(await driver.takeScreenshot());
  await find("download").click();
  await until("the file is saved", () => fs.existsSync(path.join(folder, "report.txt")));
  assert.equal(box.chromes().length, 1);
  await Promise.all([driver.quit(), bystander.quit()]);
  await noLeases(box);
});

for (const name of Object.keys(OPEN)) {
  test(`under run, a plain ${name} launch shares the browser in the run's session, until the script is killed`, async (t) => {
    const { box, site } = await setUp(t);
    const args = ["run", "--session", "job", "--label", "two", "--", process.execPath, script(box, name), site.url("page", "a")];
    const [killed, polite] = [1, 2].map(() => box.spawn(TABMUX, args, SELENIUM_OFFLINE));
    const titles = [killed, polite].map((child) => Promise.race([once(child.stdout, "data").then(String), child.done]));
    assert.deepEqual(await Promise.all(titles), ["page a\n", "page a\n"]);
    const launches = (await box.leases()).filter(({ kind }) => kind === "launch");
    assert.deepEqual(launches.map(({ session, label }) => `${session} ${label}`), ["job two", "job two"]);
    assert.equal(box.chromes().length, 1);

    polite.stdin.end();
    assert.equal((await polite.done).code, 0);
    // A chromedriver outlives a script that is killed.
    const drivers = execFileSync("ps", ["-o", "pid=,comm=", "--ppid", String(killed.pid)], { encoding: "utf8" });
    box.defer(() => drivers.match(/\d+(?= chromedriver)/g)?.forEach((pid) => process.kill(Number(pid))));
    killed.kill("SIGKILL");
    await noLeases(box);
  });
}

test("a launch by port ends when its script is killed, with no run above it", async (t) => {
  const { box, site, executablePath } = await setUp(t);
  const child = box.spawn(process.execPath, [script(box, "puppeteer"), site.url("page", "a")], { PUPPETEER_EXECUTABLE_PATH: executablePath });
  await once(child.stdout, "data");
  assert.equal((await box.leases())[0].purpose, "node puppeteer.mjs");
  child.kill("SIGKILL");
  await noLeases(box);
});

test("under run, Playwright still finds the Firefox and WebKit that are installed", async (t) => {
  const { box } = await setUp(t);
  const paths = `const all = require("playwright-core"); console.log(all.firefox.executablePath() + "\\n" + all.webkit.executablePath())`;
  const installed = (await box.output(process.execPath, ["-e", paths])).trim().split("\n");
  for (const file of installed) {
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, `#!/bin/sh\necho "ran ${path.basename(file)}" >&2`, { mode: 0o755 });
  }
  const launch = `for (const name of ["firefox", "webkit"]) require("playwright-core")[name].launch().catch((error) => console.log(error.message))`;
  const env = { PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS: "1" };
  const printed = await box.output(TABMUX, ["run", "--", TABMUX, "run", "--", process.execPath, "-e", launch], env);
  for (const file of installed) assert.ok(printed.includes(`ran ${path.basename(file)}`), printed);
});

test("the version and one-shot runs go to the real Chrome, and under a fence are refused with an event", async (t) => {
  const { box, site, executablePath } = await setUp(t);
  assert.equal(await box.output(executablePath, ["--version"]), await box.output((await box.json("config")).chrome, ["--version"]));
  const dump = [...OFFLINE_FLAGS, "--headless", "--no-sandbox", "--dump-dom", site.url("page", "a")];
  assert.match(await box.output(executablePath, dump), /<title>page a/);
  assert.equal((await box.json("status")).running, false);

  await box.refuses(1, /neither the logins nor the fence/, "run", "--session", "shot", "--only", "a.test", "--", "chromium", ...dump);
  const refusal = (await box.events()).find(({ event }) => event === "refusal");
  assert.deepEqual([refusal.session, /--dump-dom/.test(refusal.reason), /who=a/.test(refusal.reason)], ["shot", true, false]);
});

test("a launch whose debug port is taken starts all the same, and Origin is allowed as the launcher says", async (t) => {
  const { box, site, executablePath } = await setUp(t);
  const taken = new URL(site.origin).port;
  const child = box.spawn(executablePath, ["--headless", `--remote-debugging-port=${taken}`, "--remote-allow-origins=*,http://tool.test"]);
  const [, port] = /127.0.0.1:(\d+)/.exec(await once(child.stderr, "data"));
  const statusFor = async (origin) => (await fetch(`http://127.0.0.1:${port}/json/version`, { headers: { origin } })).status;
  const origins = ["http://tool.test", `http://127.0.0.1:${port}`, "chrome-extension://a", "http://page.test"];
  assert.deepEqual(await Promise.all(origins.map(statusFor)), [200, 200, 200, 403]);
});

test("a stand-in that cannot work says why", async (t) => {
  const { box, executablePath, options } = await setUp(t);
  assert.match((await box.spawn(executablePath, ["--headless", "--remote-debugging-pipe"]).done).stderr, /descriptors 3 and 4/);
  await assert.rejects(chromium.launch({ ...options, headless: false }), /display|XServer/);
  box.configure({ chrome: executablePath });
  await assert.rejects(chromium.launch(options), /is tabmux's stand-in, which needs a real browser/);
  assert.equal((await box.spawn(executablePath, ["--version"]).done).code, 1);
});
