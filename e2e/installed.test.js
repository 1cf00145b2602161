// What a new user does first. It needs nothing of the checkout but the binary, and runs on any system with a Chrome.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { OFFLINE_FLAGS, REPO, sandbox } from "./support/sandbox.js";
import { DRAW_NOISE, assertShowsNoise } from "./support/screenshot.js";
import { Site } from "./support/site.js";

test("a lease, the stand-in, screenshots, the dashboard and the extension", async (t) => {
  const box = sandbox(t, { headless: true });
  const site = await Site.start(box);
  const leased = await chromium.connectOverCDP((await box.up("first")).cdp_ws);
  const launched = await chromium.launch({ executablePath: (await box.ok("chrome-path")).trim(), args: OFFLINE_FLAGS, env: box.env });
  const page = await launched.newPage();
  await Promise.all([leased.contexts()[0].pages()[0].goto(site.url("page", "leased")), page.goto(site.url("page", "launched"))]);
  assert.deepEqual(leased.contexts()[0].pages().map((tab) => tab.url()), [site.url("page", "leased")]);
  for (const tab of [leased.contexts()[0].pages()[0], page]) {
    await tab.evaluate(DRAW_NOISE);
    assertShowsNoise(await tab.screenshot());
  }
  await launched.close();
  const { url } = await box.json("status");
  assert.match(await (await fetch(`${url}/dashboard/main.js`)).text(), /refresh/);
  const { extension_dir } = await box.json("setup", "extension");
  assert.ok(fs.existsSync(path.join(extension_dir, "worker.js")));
  await box.ok("setup", "all", "--remove");
  assert.ok(!fs.existsSync(extension_dir));
  assert.match(await box.ok("completions", "zsh"), /--expose/);
  assert.match(await box.ok("man"), /\.SH "tabmux link exec"/);
});

test("the docs' commands, flags and links exist, and each config key is in them", async (t) => {
  const box = sandbox(t);
  const pages = ["README.md", ...fs.globSync("docs/*.md", { cwd: REPO })].map((name) => [name, fs.readFileSync(path.join(REPO, name), "utf8")]);
  const helps = new Map();
  const help = async (words) => helps.get(`${words}`) ?? helps.set(`${words}`, await box.ok(...words, "--help")).get(`${words}`);
  for (const [name, text] of pages) {
    const code = [...text.matchAll(/```sh\n([^]*?)```/g), ...text.replace(/```[^]*?```/g, "").matchAll(/`([^`]+)`/g)].map((found) => found[1]).join("\n");
    for (const [, line] of code.matchAll(/(?:^|[ (])tabmux ([a-z].*?)(?: -- | #|[|)]|$)/gm)) {
      const [words, command] = [line.split(/ +/), []];
      while (/^Commands:/m.test(await help(command)) && /^[a-z-]+$/.test(words[0] ?? "") && words[0][0] !== "-") command.push(words.shift());
      for (const flag of line.match(/(?<= \[?)--[a-z-]+/g) ?? []) assert.ok((await help(command)).includes(flag), `${name}: tabmux ${line}`);
    }
    for (const [, target] of text.matchAll(/\]\((?!http)([^)#]+)/g)) assert.ok(fs.existsSync(path.join(REPO, path.dirname(name), target)), `${name}: ${target}`);
  }
  const keys = Object.keys(await box.json("config")).filter((key) => !["home", "config_file"].includes(key));
  assert.deepEqual(keys.filter((key) => pages.every(([, text]) => !new RegExp(`[\`[]${key}[\`\\]]`).test(text))), []);
});
