// No renderer process holds pages or frames of two leases. A time zone, an open dialog and a busy script each take hold of a whole renderer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { OFFLINE_FLAGS, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const TIME_ZONE = "Intl.DateTimeFormat().resolvedOptions().timeZone";
const ODD_ZONE = "Pacific/Chatham";

/** A frozen page never answers, so this only decides how soon a test fails. */
const FROZEN_AFTER = 20_000;

/** Two leases in the shared jar. The neighbour has a site open, which the other one will also use. */
async function setUp(t, chromeArgs = []) {
  const box = sandbox(t, { chrome_args: [...OFFLINE_FLAGS, ...chromeArgs] }, { TZ: "UTC" });
  const site = await Site.start(box);
  const neighbour = await Cdp.connect(box, (await box.up("neighbour", "--shared")).cdp_ws);
  const other = await Cdp.connect(box, (await box.up("other", "--shared")).cdp_ws);
  const page = await neighbour.open(`${site.otherOrigin}/page?who=neighbour`);

  const askNeighbour = (expression) => {
    const frozen = sleep(FROZEN_AFTER, "frozen", { ref: false });
    return Promise.race([neighbour.evaluate(page.session, expression), frozen]);
  };
  return { box, site, other, askNeighbour };
}

/** Opens a page that has the neighbour's site in a frame. Gives the CDP sessions of both. */
async function embed(cdp, site) {
  const page = await cdp.open(site.url("framed", "other"));
  const target = await until("the frame is listed", async () => (await cdp.targets("iframe"))[0]);
  return { page: page.session, frame: await cdp.attach(target.targetId) };
}

async function setOddZone(cdp, session) {
  await cdp.send("Emulation.setTimezoneOverride", { timezoneId: ODD_ZONE }, session);
  assert.equal(await cdp.evaluate(session, TIME_ZONE), ODD_ZONE);
}

test("a time zone that is set in a frame stays there", async (t) => {
  const { site, other, askNeighbour } = await setUp(t);
  const { frame } = await embed(other, site);
  await setOddZone(other, frame);
  assert.equal(await askNeighbour(TIME_ZONE), "UTC");
});

test("an alert that is left open in a frame freezes no other lease", async (t) => {
  const { site, other, askNeighbour } = await setUp(t);
  const { page, frame } = await embed(other, site);
  await other.send("Page.enable", {}, page);
  void other.attempt("Runtime.evaluate", { expression: "alert('Still there?')" }, frame);
  await other.event("Page.javascriptDialogOpening");
  assert.equal(await askNeighbour("document.title"), "page neighbour");
});

test("an endless loop in a frame freezes no other lease, during its lease or after it", async (t) => {
  const { box, site, other, askNeighbour } = await setUp(t);
  const { frame } = await embed(other, site);
  const loop = `const request = new XMLHttpRequest();
    request.open("GET", "/note?who=other&looping=true", false);
    request.send();
    for (;;);`;
  void other.attempt("Runtime.evaluate", { expression: loop }, frame);
  await until("the loop starts", () => site.seen.other?.looping);
  assert.equal(await askNeighbour("document.title"), "page neighbour");

  await box.ok("down", "--session", "other");
  assert.equal(await askNeighbour("document.title"), "page neighbour");
});

for (const chromeArgs of [
  ["--enable-features=CDPScreenshotNewSurface", "--disable-features=Translate,DisableProcessReuse"],
  ["--enable-features"],
  ["--enable-features=Chrome:cannot:parse"],
  ["--process-per-site"],
  ["--renderer-process-limit=1"],
]) {
  test(`tabs and frames of one site stay apart with ${chromeArgs.join(" ")} in chrome_args`, async (t) => {
    const { site, other, askNeighbour } = await setUp(t, chromeArgs);
    const tab = await other.open(`${site.otherOrigin}/page?who=other`);
    await setOddZone(other, tab.session);
    assert.equal(await askNeighbour(TIME_ZONE), "UTC");

    // Chrome would refuse this in a renderer that has a time zone already.
    const { frame } = await embed(other, site);
    await other.send("Emulation.setTimezoneOverride", { timezoneId: "Asia/Tokyo" }, frame);
    assert.equal(await askNeighbour(TIME_ZONE), "UTC");
  });
}

test("a launcher's own feature lists leave a frame in a renderer of its own", async (t) => {
  const box = sandbox(t, {}, { TZ: "UTC" });
  const site = await Site.start(box);
  const executablePath = (await box.ok("chrome-path")).trim();
  const args = ["--enable-features=CDPScreenshotNewSurface", "--disable-features=DisableProcessReuse"];
  const browser = await chromium.launch({ executablePath, args, env: box.env });
  box.defer(() => browser.close());

  // Two launches never share a renderer, as each has a private jar. So the flags show only between two tabs of one.
  const context = await browser.newContext();
  const plain = await context.newPage();
  await plain.goto(`${site.otherOrigin}/page?who=plain`);
  const embedder = await context.newPage();
  await embedder.goto(site.url("framed", "embedder"));
  const frame = embedder.frames()[1];
  const session = await context.newCDPSession(frame);
  await session.send("Emulation.setTimezoneOverride", { timezoneId: ODD_ZONE });
  assert.equal(await frame.evaluate(TIME_ZONE), ODD_ZONE);
  assert.equal(await plain.evaluate(TIME_ZONE), "UTC");
});
