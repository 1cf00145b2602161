// Agents in the person's own Chrome, through the extension.
// Needs: desktop

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Cdp } from "./support/cdp.js";
import { agentAt, personsBrowser } from "./support/dashboard.js";
import { agentBrowser } from "./support/jobs.js";
import { atHome } from "./support/person.js";
import { sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";
import { checkRefusals, workAtOnce } from "./support/visits.js";

const MINE = ["--browser", "mine"];

test("agents in the person's Chrome", async (t) => {
  const box = sandbox(t);
  const { desktop, site, person } = await atHome(box);
  const before = await person.belongings();
  const isRestored = () => until("all is as it was", async () => JSON.stringify(await person.belongings()) === JSON.stringify(before));
  const step = (name, work) => t.test(name, () => work().finally(() => box.ok("down", "--all")).then(isRestored));
  const connect = async (session, ...flags) => Cdp.connect(box, (await box.up(session, ...MINE, ...flags)).cdp_ws);

  await step("the person helps through the live view, and the history has nothing of their own tabs", async () => {
    const shop = await Shop.start(box);
    const agent = await agentAt(box, await box.up("helped", ...MINE, "--record"), `${shop.origin}/form`);
    const answer = agent.cdp.send("Tabmux.ask", { message: "Your name, please" }, agent.session);
    const view = await (await personsBrowser(box))((await agent.cdp.event("Tabmux.asked")).link);
    await view.isAt("/form");
    await view.clickAt(100, 385);
    await view.page.evaluate("navigator.clipboard.writeText('da')");
    await view.page.keyboard.type("A");
    await view.page.keyboard.press("Control+v");
    await view.clickAt(80, 175);
    await view.page.getByLabel("Choose a file").setInputFiles({ name: "id.txt", mimeType: "text/plain", buffer: Buffer.from("Ada") });
    await view.page.getByLabel("Choose a file").waitFor({ state: "detached" });
    await view.button("Done").click();
    await answer;
    assert.deepEqual(await agent.evaluate("fetch('/save', { method: 'POST' }).then(() => [first.value, file.files[0].name])"), ["Ada", "id.txt"]);
    await view.page.context().browser().close();

    const borrower = await connect("borrower", "--claim", "/person", "--record");
    const lent = await borrower.attach((await borrower.targets()).find(({ url }) => url.includes("/person")).targetId);
    await borrower.evaluate(lent, `fetch("/submit-lent", { method: "POST" }).then(() => {})`);
    const history = await box.ok("history");
    assert.match(history, /opened .*\/form[^]*sent POST .*\/save \(200\)/);
    assert.ok(!history.includes(site.origin), history);
  });

  await step("three clients at once, each in a group of its own", async () => {
    await workAtOnce(box, site);
    const { tabs, groups } = await person.belongings();
    assert.deepEqual(groups.map(({ title }) => title).toSorted(), ["agent-browser", "playwright", "puppeteer"]);
    assert.deepEqual(tabs.filter((tab) => tab.active || tab.groupId < 0), before.tabs);
    assert.equal(await person.inWorker("chrome.action.getBadgeText({})"), "3");
  });

  await step("what reaches past the tab is refused", () => checkRefusals(box, site, before.tabs[0].url));

  await step("a second client and a later one find the page, without the first's interception", async () => {
    const { cdp_ws } = await box.up("twice", ...MINE);
    const first = await chromium.connectOverCDP(cdp_ws);
    const [page] = first.contexts()[0].pages();
    await page.goto(site.url("job", "twice"));
    await page.route("**/note*", () => {});
    const second = await chromium.connectOverCDP(cdp_ws);
    assert.equal(await second.contexts()[0].pages()[0].frameLocator("#frame").locator("#pressed").textContent(), "InFrame");
    assert.equal(await second.contexts()[0].pages()[0].evaluate("document.title"), "job twice");
    await second.close();
    const big = "é😀".repeat(2e6);
    assert.ok((await page.evaluate((text) => text + text, big)) === big + big);
    await first.close();
    const [again] = (await chromium.connectOverCDP(cdp_ws)).contexts()[0].pages();
    await again.frameLocator("#frame").locator("#pressed").click();
    await until("the click is noted", () => site.seen.twice.frame);
  });

  await step("Puppeteer uploads a file, and the person gets their tab back from a question on leaving", async () => {
    const [page] = await (await puppeteer.connect({ browserWSEndpoint: (await box.up("upload", ...MINE)).cdp_ws })).pages();
    await page.goto(site.url("job", "upload"));
    await (await page.$("#file")).uploadFile(box.file("upload.txt", "file of upload"));
    await page.evaluate("onbeforeunload = (event) => event.preventDefault(); 1");
    const asked = new Promise((done) => page.once("dialog", done));
    const submitting = page.click("#submit");
    const dialog = await asked;
    await until("Chrome has raised the tab", () => desktop.shows("job upload"));
    await dialog.accept();
    await submitting;
    assert.equal(await until("the form arrives", () => site.seen.upload.file), "file of upload");
    await until("the person's tab is active", () => desktop.shows("person"));
  });

  await step("Playwright saves a download", async () => {
    const [page] = (await chromium.connectOverCDP((await box.up("dl", ...MINE)).cdp_ws)).contexts()[0].pages();
    await page.goto(site.url("page", "dl"));
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
    assert.equal(fs.readFileSync(await download.path(), "utf8"), "report of dl");
    assert.deepEqual(fs.globSync(`${box.env.HOME}/**/report*`), []);
  });

  await step("a download that cannot be delivered stays where Chrome put it", async () => {
    const cdp = await Cdp.connect(box, (await box.up("dl", ...MINE)).cdp_ws);
    await cdp.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: `${box.file("plain-file", "")}/out`, eventsEnabled: true });
    await cdp.click((await cdp.open(site.url("page", "dl"))).session, "#download");
    await cdp.event("Browser.downloadProgress", ({ state }) => state === "canceled");
    assert.equal(fs.globSync(`${box.env.HOME}/**/report*`).length, 1);
  });

  await step("a claimed tab is handed over alone, and comes back open", async () => {
    await box.refuses(1, /empty/, "up", ...MINE, "--claim", " ");
    assert.match((await box.tabmux(["up", ...MINE], { CLAIM_URL: "" })).stderr, /empty/);
    await box.refuses(1, /no free tab/, "up", ...MINE, "--claim", "nowhere");
    await box.refuses(1, /--browser mine/, "up", "--claim", "person");
    const cdp = await connect("claimer", "--claim", "WHO=person");
    const [page, ...others] = await cdp.targets();
    assert.deepEqual([await cdp.evaluate(await cdp.attach(page.targetId), "document.title"), others], ["person", []]);
    await box.refuses(1, /no free tab/, "up", ...MINE, "--session", "rival", "--claim", "person");
    await cdp.send("Target.closeTarget", { targetId: page.targetId });
    await until("the lease has lost it", async () => (await cdp.targets()).length === 0);
    await box.up("claimer", ...MINE, "--claim", "person");
  });

  await step("dragging into the group grants a tab, and dragging out takes it back", async () => {
    const cdp = await connect("dragged");
    const group = await until("there is a group", async () => (await person.belongings()).groups[0]);
    await person.inWorker(`chrome.tabs.group({ groupId: ${group.id}, tabIds: ${before.tabs[0].id} })`);
    await until("it is granted", async () => (await cdp.targets()).some(({ title }) => title === "person"));
    await person.inWorker(`chrome.tabs.ungroup(${before.tabs[0].id})`);
    await until("it is taken back", async () => (await cdp.targets()).length === 1);
  });

  await step("the toolbar button ends every lease", async () => {
    const clients = [await connect("one"), await connect("two")];
    await person.inWorker("chrome.action.onClicked.dispatch({})");
    await Promise.all(clients.map((client) => client.closed));
    assert.deepEqual(await box.leases(), []);
  });

  await step("the site rules govern where a tab may be, and what it may claim, read and copy", async () => {
    box.configure({ denied_sites: ["localhost", "bank.test"] });
    const cdp = await connect("ruled");
    const { session } = await cdp.open(site.url("job", "ruled"));
    await assert.rejects(cdp.send("Page.navigate", { url: site.otherOrigin }, session), /denied_sites/);
    await cdp.send("Target.setAutoAttach", { autoAttach: true, flatten: true, waitForDebuggerOnStart: false }, session);
    const frame = await cdp.event("Target.attachedToTarget", ({ targetInfo }) => targetInfo.type === "iframe");
    await assert.rejects(cdp.evaluate(frame.sessionId, "document.body.innerText"), /denied_sites/);
    await cdp.evaluate(session, `location = "${site.otherOrigin}/page"`);
    await until("the tab is sent away", async () => (await cdp.targets()).every(({ url }) => url === "about:blank"));
    await box.refuses(1, /denied_sites/, "up", "--sites", "bank.test", "--from", "mine");
    box.configure({ allowed_sites: ["bank.test"] });
    await box.refuses(1, /allowed_sites/, "up", ...MINE, "--claim", "person");
    const copy = await Cdp.connect(box, (await box.up("copy", "--headless", "--sites", "bank.test", "--from", "mine")).cdp_ws);
    assert.deepEqual((await copy.send("Storage.getCookies")).cookies.map(({ value, httpOnly }) => [value, httpOnly]), [["hush-bank", true]]);
    box.configure({});
    for (const flags of [["--private"], ["--only", "a.test"]]) await box.refuses(1, /--from mine/, "up", ...MINE, ...flags);
  });

  await step("open_port serves a fresh lease per connection, on its own port or the gateway's", async () => {
    const { url } = await box.json("status");
    const refused = await fetch(`${url}/json/version`);
    assert.match(await refused.text(), /open_port/);
    const shared = Number(new URL(url).port);
    for (const port of [shared, shared + 1]) {
      box.configure({ open_port: port });
      await box.ok("stop");
      await box.up("starter", ...MINE);
      assert.equal((await (await fetch(`http://127.0.0.1:${port}/status`)).json()).extensionConnected, true);
      assert.equal((await fetch(`http://127.0.0.1:${port}/status`, { headers: { origin: site.origin } })).status, 403);
      const run = agentBrowser(box, `open${port}`, []);
      await run("connect", String(port));
      assert.match(await run("open", site.url("page", "open")), /page open/);
      const [{ webSocketDebuggerUrl }] = await (await fetch(`http://127.0.0.1:${port}/json/list`)).json();
      const page = await Cdp.connect(box, webSocketDebuggerUrl);
      assert.equal(await page.evaluate(undefined, "location.href"), "about:blank");
      page.socket.close();
      await run("close");
      await until("their leases have ended", async () => (await box.leases()).length === 1);
    }
  });

  await step("doctor passes, clicks through, and mends a manifest", async () => {
    const { checks } = await box.json("doctor", "--deep");
    assert.equal(checks.filter(({ name, status }) => name.startsWith("test page") && status === "ok").length, 2);
    fs.rmSync(path.join(box.env.HOME, ".config/chromium/NativeMessagingHosts"), { recursive: true });
    assert.match((await box.tabmux(["doctor"])).stdout, /fail +host manifest.*\n.*setup extension/);
    assert.match(await box.ok("doctor", "--fix"), /fixed +host manifest/);
    await box.refuses(1, /running already/, "mine", "start");
  });
});
