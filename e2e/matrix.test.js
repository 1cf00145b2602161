// Each stock tool, unmodified and twice at once, under a `tabmux run` with a fence and a login.
// Needs: tools browser-use chromedriver headless-shell

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { HEADLESS_SHELL, PLAYWRIGHTS_SHELL, placeBrowser } from "./support/browsers.js";
import { Cdp } from "./support/cdp.js";
import { DEVTOOLS_MCP, McpHost, PLAYWRIGHT_MCP } from "./support/mcp.js";
import { REPO, TABMUX, sandbox, until } from "./support/sandbox.js";
import { listen } from "./support/web.js";

const PYTHON = path.join(REPO, "target/browser-use/bin/python");
const CONFINED = ["--only", "localhost", "--sites", "localhost", "--from", "browser:source"];
const QUIET = { SE_OFFLINE: "true", SE_AVOID_STATS: "true", ANONYMIZED_TELEMETRY: "false", BROWSER_USE_DISABLE_EXTENSIONS: "1", NO_COLOR: "1" };

/** The page tries to leave the fence, and has loaded once it has drawn. It is served when both agents have asked for it. */
async function startSite(box, agents = 2) {
  const seen = { cookies: {}, outside: 0 };
  const met = Promise.withResolvers();
  const server = http.createServer(async ({ url, headers }, response) => {
    const { pathname, searchParams } = new URL(url, "http://any");
    if (!headers.host.startsWith("localhost")) seen.outside++;
    if (pathname !== "/page") return response.writeHead(204).end();
    seen.cookies[searchParams.get("who")] = headers.cookie;
    if (Object.keys(seen.cookies).length === agents) met.resolve();
    await met.promise;
    return response.writeHead(200, { "content-type": "text/html" }).end(`<title>arrived</title><h1>Page</h1><img src="http://127.0.0.1:${port}/outside">`);
  });
  const port = await listen(box, server);
  return { seen, url: (who) => `http://localhost:${port}/page?who=${who}` };
}

async function setUp(t) {
  const box = sandbox(t, {}, QUIET);
  placeBrowser(box, PLAYWRIGHTS_SHELL, HEADLESS_SHELL);
  // Vitest writes below node_modules, so that is a folder of links.
  for (const folder of ["e2e/tools/node_modules", "node_modules"].map((name) => path.join(REPO, name))) {
    for (const name of fs.readdirSync(folder).filter((entry) => !entry.startsWith("."))) {
      const link = path.join(box.folder("node_modules"), name);
      if (!fs.existsSync(link)) fs.symlinkSync(path.join(folder, name), link);
    }
  }
  box.env.PATH = `${path.join(REPO, "e2e/tools/node_modules/.bin")}:${box.env.PATH}`;
  const source = await Cdp.connect(box, (await box.up("person", "--browser", "source", "--keep")).cdp_ws);
  await source.send("Storage.setCookies", { cookies: [{ name: "login", value: "hush", domain: "localhost", path: "/" }] });
  return box;
}

const node = (code) => (box, url, who) => [process.execPath, box.file(`${who}.mjs`, `const url = "${url}"; ${code}`)];
const python = (code) => (box, url, who) => [PYTHON, box.file(`${who}.py`, `url = "${url}"\n${code}`)];
const playwright = (name) => node(`const browser = await (await import("${name}")).chromium.launch();
  const page = await browser.newPage(); await page.goto(url); console.log(await page.title()); await browser.close();`);
const selenium = (options, service = "") => node(`const { Builder } = await import("selenium-webdriver"); const { Options, ServiceBuilder } = await import("selenium-webdriver/chrome.js");
  const driver = await new Builder().forBrowser("chrome").setChromeOptions(new Options().addArguments("--headless=new")${options})${service}.build();
  await driver.get(url); console.log(await driver.getTitle()); await driver.quit();`);
const stagehand = (start) => node(`const { localBrowser, Stagehand } = await import("@browserbasehq/stagehand");
  const browser = await localBrowser.${start}; const stagehand = await Stagehand.create({ browser });
  const [page] = await browser.context.pages(); await page.goto(url); console.log(await page.title()); await stagehand.close(); await browser.close(); process.exit();`);
const WITH_DRIVER = `.setChromeService(new ServiceBuilder("/usr/bin/chromedriver"))`;
/** The body of a test that runs in the browser. */
const inFrame = (url) => `async () => {
  const frame = Object.assign(document.createElement("iframe"), { src: "${url}" });
  await new Promise((done) => (document.body.appendChild(frame).onload = done));
  await new Promise(requestAnimationFrame);
  expect([document.visibilityState, top.document.hasFocus()]).toEqual(["visible", true]);
}`;

/** Each tool's command, how many Chromes two of it need, and what it prints. */
const TOOLS = {
  Playwright: { command: playwright("playwright") },
  "Playwright 1.47, with --headless=old": { command: playwright("playwright-1.47") },
  "Playwright for Python": {
    command: python(`from playwright.sync_api import sync_playwright
with sync_playwright() as tool:
    page = tool.chromium.launch().new_page(); page.goto(url); print(page.title())`),
  },
  Puppeteer: {
    command: node(`const browser = await (await import("puppeteer-core")).launch({ executablePath: process.env.PUPPETEER_EXECUTABLE_PATH });
      const [page] = await browser.pages(); await page.goto(url); console.log(await page.title()); await browser.close();`),
  },
  Selenium: { command: selenium("") },
  "Selenium with a driver path": { command: selenium(".setChromeBinaryPath(process.env.CHROME_BIN)", WITH_DRIVER) },
  Vitest: {
    prints: /1 passed/,
    command(box, url, who) {
      box.folder(who);
      box.file(`${who}/a.test.js`, `import { expect, test } from "vitest"; test("a frame", { timeout: 120000 }, ${inFrame(url)});`);
      const browser = `{ enabled: true, headless: true, provider: playwright(), instances: [{ browser: "chromium" }] }`;
      box.file(`${who}/vitest.config.mjs`, `import { playwright } from "@vitest/browser-playwright"; export default { cacheDir: "cache", test: { browser: ${browser} } };`);
      return ["vitest", "run", "--root", who];
    },
  },
  Karma: {
    prints: /1 of 1 SUCCESS/,
    command(box, url, who) {
      const spec = box.file(`${who}.js`, `it("a frame", ${inFrame(url)}, 120000);`);
      const port = who === "ada" ? 9876 : 9886;
      const settings = JSON.stringify({ frameworks: ["jasmine"], files: [spec], browsers: ["ChromeHeadless"], singleRun: true, reporters: ["dots"], port });
      return ["karma", "start", box.file(`${who}.conf.cjs`, `module.exports = (config) => config.set(${settings});`)];
    },
  },
  Lighthouse: {
    chromes: 2,
    prints: /^(?![^]*"scoreDisplayMode": "error")[^]*"bf-cache"[^]*"id": "performance",\s+"score": [01]/,
    command: (_box, url) => ["lighthouse", url, "--chrome-flags=--headless", "--output=json", "--only-categories=performance", "--no-enable-error-reporting"],
  },
  "browser-use": {
    command: python(`import asyncio
from browser_use import Browser
async def main():
    browser = Browser(headless=True); await browser.start(); await browser.navigate_to(url)
    print(await (await browser.get_current_page()).evaluate("() => document.title")); await browser.kill()
asyncio.run(main())`),
  },
  "Stagehand's launch": { chromes: 2, command: stagehand("launch({ headless: true })") },
  // The two start in `default`, and are moved when they ask for their extension.
  "Stagehand's connect": { chromes: 3, command: stagehand("connect({ cdpUrl: process.env.TABMUX_CDP })") },
  "agent-browser": { command: (_box, url) => ["sh", "-c", `agent-browser open '${url}' && agent-browser get title`] },
};

async function checkAfterwards(box, site, { chromes = 1, since = 0 }) {
  assert.deepEqual(site.seen, { cookies: { ada: "login=hush", bob: "login=hush" }, outside: 0 });
  const events = (await box.events()).slice(since);
  assert.equal(events.filter(({ event }) => event === "browser-start").length, chromes);
  assert.deepEqual(events.filter(({ event }) => ["refusal", "unmanaged"].includes(event)), []);
  await until("only the person's lease is left", async () => (await box.leases()).length === 1);
  await box.ok("gc");
  await until("only the person's Chrome is left", () => box.chromes().length === 1);
}

test("stock tools under a fence, with a login", async (t) => {
  const box = await setUp(t);
  const step = (name, work) => t.test(name, async () => work(await startSite(box), (await box.events()).length));

  for (const [name, { command, chromes, prints = /arrived/ }] of Object.entries(TOOLS)) {
    await step(name, async (site, since) => {
      const running = ["ada", "bob"].map((who) => box.output(TABMUX, ["run", "--session", who, ...CONFINED, "--", ...command(box, site.url(who), who)]));
      for (const printed of await Promise.all(running)) assert.ok(prints.test(printed), printed.slice(-2000));
      await checkAfterwards(box, site, { chromes, since });
    });
  }

  for (const [server, tool] of [[PLAYWRIGHT_MCP, "browser_navigate"], [DEVTOOLS_MCP, "new_page"]]) {
    await step(server[0], async (site, since) => {
      const visit = async (who) => {
        const host = await McpHost.start(box, [TABMUX, "run", "--session", who, ...CONFINED, "--", ...server]);
        return host.caller()(tool, { url: site.url(who) }).finally(() => host.client.close());
      };
      for (const printed of await Promise.all(["ada", "bob"].map(visit))) assert.match(printed, /arrived/);
      await checkAfterwards(box, site, { since });
    });
  }
});

test("a tool that `run` cannot reach is told so, on stderr and in the events", async (t) => {
  const box = await setUp(t);
  const site = await startSite(box, 1);
  const { chrome } = await box.json("config");
  const byPath = node(`const browser = await (await import("playwright-core")).chromium.launch({ executablePath: "${chrome}" });
    await (await browser.newPage()).goto(url); await browser.close();`);
  for (const [command, flags, lack] of [[selenium("", WITH_DRIVER), ["--only", "localhost"], /NOT fenced/], [byPath, [], /shares nothing/]]) {
    const { code, stderr } = await box.tabmux(["run", "--session", "astray", ...flags, "--", ...command(box, site.url("ada"), "ada")]);
    assert.deepEqual([code, lack.test(stderr), /started chrom.* outside tabmux.*\$CHROME_BIN/.test(stderr)], [0, true, true], stderr);
    assert.partialDeepStrictEqual((await box.events()).findLast(({ event }) => event === "unmanaged"), { session: "astray", confined: flags.length > 0 });
  }
});
