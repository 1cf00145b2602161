// The text for a bug report.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { sandbox } from "./support/sandbox.js";
import { Site } from "./support/site.js";

test("a report has the versions, browsers, config, checks and logs, and no secret or address", async (t) => {
  const box = sandbox(t, {
    chrome: "",
    linger_seconds: 7,
    ask_command: "curl https://hush.test/?key=hush",
    denied_sites: ["hush-bank.test"],
    chrome_args: ["--proxy-server=http://ann:hush@127.0.0.1:1", "--window-size=900,700"],
  });
  box.env.PATH = `${box.folder("bin")}:${box.env.PATH}`;
  box.file("bin/google-chrome-stable", "#!/bin/sh\necho 'cannot load https://hush.test/a' >&2; exit 9");
  const site = await Site.start(box);
  const lease = await box.up("hush-session", "--purpose", "hush", "--only", "127.0.0.1");
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  await cdp.open(site.url("page", "hush"));
  await assert.rejects(cdp.open("https://hush-blocked.test/"));
  await box.refuses(1, /hush-bank/, "up", "--sites", "hush-bank.test");
  const token = (await box.ok("token")).trim();
  fs.appendFileSync(path.join(box.home, "daemon.log"), `ERROR last line ${lease.cdp_ws} ${token} Cookie: sid=hush\n`);

  const file = path.join(box.dir, "report.txt");
  await box.ok("report", "--output", file);
  for (const text of [fs.readFileSync(file, "utf8"), await box.ok("report")]) {
    for (const part of [
      /tabmux \d+\.\d+\.\d+ for linux/,
      /ok: chrome: .*Chrome\/\d+.*loaded a page/,
      /note: passed over: .*google-chrome-stable.*exit status: 9/,
      /linger_seconds = 7/,
      /--proxy-server=\(set\) --window-size=900,700/,
      /event: browser-start/,
      /ERROR last line/,
    ]) {
      assert.match(text, part);
    }
    for (const secret of ["hush", token, lease.cdp_ws.split("/").at(-1), site.origin, box.env.HOME]) {
      assert.ok(!text.includes(secret), `${secret} is in:\n${text}`);
    }
  }
});

test("a broken config is reported without its text", async (t) => {
  const box = sandbox(t);
  fs.appendFileSync(path.join(box.home, "config.toml"), "ask_command = notify hush\n");
  const text = await box.ok("report");
  assert.match(text, /fail: config: bad config file[^]*line \d/);
  assert.doesNotMatch(text, /hush/);
});
