// A launch shares the very browser that its launcher would have started.
// Needs: headless-shell

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { HEADLESS_SHELL, PLAYWRIGHTS_DOWNLOAD, PLAYWRIGHTS_SHELL, placeBrowser, realChromium } from "./support/browsers.js";
import { Cdp } from "./support/cdp.js";
import { REPO, TABMUX, sandbox } from "./support/sandbox.js";
import { Site } from "./support/site.js";

async function setUp(t, config) {
  const box = sandbox(t, config);
  fs.symlinkSync(path.join(REPO, "node_modules"), path.join(box.dir, "node_modules"));
  const started = async () => (await box.events()).filter(({ event }) => event === "browser-start").map(({ chrome }) => chrome);
  return { box, started, chromium: await realChromium(box) };
}

test("Playwright gets its shell or its Chromium, whatever the config says, with the same user agent and pixels", async (t) => {
  const { box, started, chromium } = await setUp(t, { chrome: "/bin/false" });
  const builds = [placeBrowser(box, PLAYWRIGHTS_SHELL, HEADLESS_SHELL), placeBrowser(box, PLAYWRIGHTS_DOWNLOAD, chromium)];
  placeBrowser(box, PLAYWRIGHTS_SHELL.replace("1260", "1300"), "/bin/false");
  const script = box.file("look.mjs", `import { chromium } from "playwright-core";
    for (const channel of [undefined, "chromium"]) {
      const browser = await chromium.launch({ channel });
      const page = await browser.newPage();
      await page.goto("${(await Site.start(box)).url("job", "a")}");
      console.log(await page.evaluate("navigator.userAgent"), (await page.screenshot()).toString("base64"));
      await browser.close();
    }`);
  const plain = await box.output(process.execPath, [script]);
  assert.equal(await box.ok("run", "--", process.execPath, script), plain);
  assert.deepEqual(await started(), builds);
});

test("Puppeteer gets the build that it pins, and any tool the one that its variable named", async (t) => {
  const { box, started, chromium } = await setUp(t);
  const { PUPPETEER_REVISIONS: { chrome: version } } = await import("puppeteer-core/internal/revisions.js");
  const pinned = [
    placeBrowser(box, `.cache/puppeteer/chrome/linux-${version}/chrome-linux64/chrome`, chromium),
    placeBrowser(box, `.cache/puppeteer/chrome-headless-shell/linux-${version}/chrome-headless-shell-linux64/chrome-headless-shell`, HEADLESS_SHELL),
  ];
  placeBrowser(box, ".cache/puppeteer/chrome/linux-999.0.0.0/chrome-linux64/chrome", "/bin/false");
  const script = box.file("launch.mjs", `import { launch } from "puppeteer-core";
    await (await launch({ executablePath: process.env.PUPPETEER_EXECUTABLE_PATH, headless: process.argv[2] ?? true })).close();`);
  const run = ["run", "--", process.execPath, script];
  await box.ok(...run);
  await box.ok(...run, "shell");
  const named = placeBrowser(box, "tools/my-chrome", chromium);
  await box.output(TABMUX, ["run", "--", TABMUX, ...run], { PUPPETEER_EXECUTABLE_PATH: named });
  assert.deepEqual(await started(), [...pinned, named]);
});

test("the shell answers a dialog that no client listens for, as it does by itself", async (t) => {
  const { box } = await setUp(t, { chrome: HEADLESS_SHELL });
  const cdp = await Cdp.connect(box, (await box.up("agent")).cdp_ws);
  const { session } = await cdp.open("about:blank");
  assert.equal(await cdp.evaluate(session, "confirm()"), false);

  await cdp.send("Page.enable", {}, session);
  const asking = cdp.evaluate(session, "confirm()");
  await cdp.event("Page.javascriptDialogOpening");
  await cdp.send("Page.handleJavaScriptDialog", { accept: true }, session);
  assert.equal(await asking, true);
});

test("a launch's window has the size that it has without tabmux, whatever an earlier launch did with its own", async (t) => {
  const { box, chromium } = await setUp(t);
  placeBrowser(box, PLAYWRIGHTS_DOWNLOAD, chromium);
  const script = box.file("size.mjs", `import { chromium } from "playwright-core";
    for (const viewport of [{ width: 1111, height: 555 }, null, null]) {
      const browser = await chromium.launch({ channel: "chromium" });
      const page = await browser.newPage({ viewport });
      await page.waitForTimeout(300);
      console.log(await page.evaluate("[innerWidth, innerHeight].join()"));
      await browser.close();
    }`);
  assert.equal(await box.ok("run", "--", process.execPath, script), await box.output(process.execPath, [script]));
});

test("the bar about automation takes as much of a launch's page as without tabmux", async (t) => {
  const { box, chromium } = await setUp(t);
  const script = box.file("bar.mjs", `import { launch } from "puppeteer-core";
    const browser = await launch({ executablePath: process.env.CHROME_BIN, defaultViewport: null, ignoreDefaultArgs: ["--disable-infobars"] });
    const page = await browser.newPage();
    await page.waitForFunction("outerHeight - innerHeight > 140");
    console.log(await page.evaluate("innerHeight"), (await browser.pages()).length);
    await browser.close();`);
  const env = { CHROME_BIN: chromium };
  assert.equal(await box.output(TABMUX, ["run", "--", process.execPath, script], env), await box.output(process.execPath, [script], env));
});
