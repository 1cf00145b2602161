// The dashboard's overview, in a Chromium of the person's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { DESKTOP, PHONE, agentAt, personsBrowser } from "./support/dashboard.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";

const app = (title, colour, body) => `<title>${title}</title>
  <h1 style="margin: 0; padding: 40px; font-size: 48px; background: ${colour}; color: white">${title}</h1><p style="padding: 40px">${body}`;

test("the dashboard", async (t) => {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  shop.pages["/notes"] = app("Release notes", "#1d6f52", "Version 4.2 adds saved carts.");
  shop.pages["/pricing"] = app("Pricing", "#8a4a12", "Team: 12 a month");
  shop.pages["/hostile"] = "<title><img src=x onerror=alert(1)></title>";
  await box.up("yesterday");
  await box.ok("stop");
  const { url, admin, daemon } = await serve(box);
  const api = caller(url, admin);
  const open = await personsBrowser(box);
  const link = async () => (await box.json("dashboard")).url;
  const first = await link();
  const dashboard = await open(first);
  const { page } = dashboard;
  const row = (name) => page.getByRole("article", { name });
  const agentIn = async (folder, variables, path, ...flags) => {
    const { stdout } = await box.spawn(TABMUX, ["up", "--json", ...flags], variables, box.folder(`home/${folder}`)).done;
    return agentAt(box, JSON.parse(stdout), shop.origin + path);
  };

  await t.test("a code signs in one tab, once, and what happened before is there", async () => {
    await dashboard.shows("No browser is running");
    await dashboard.shows("Its lease ended, since tabmux was stopped.");
    await page.getByRole("region", { name: "Earlier sessions" }).getByText("yesterday").first().waitFor();
    await dashboard.check("empty");
    await page.reload();
    await dashboard.shows("No browser is running");
    const second = await open(first);
    await second.shows("is used or has expired");
    await second.check("signed-out");
    assert.deepEqual([page.url(), await page.context().storageState()], [`${url}/`, { cookies: [], origins: [] }]);
    await second.page.close();
  });

  const cookies = box.file("cookies.txt", "acme.test\tFALSE\t/\tFALSE\t0\tuser\tada\n");
  const buyer = await agentIn("checkout", { CLAUDE_CODE_SESSION_ID: "3f2a77c1-9d04" }, "/form", "--record", "--sites", "acme.test", "--from", cookies);
  await t.test("agents are told apart, as text, with their pictures and troubles", async () => {
    const writer = await agentIn("docs", { CODEX_THREAD_ID: "8b61e0aa-52f7" }, "/notes", "--purpose", "Proofread the release notes");
    await writer.cdp.open(`${shop.origin}/pricing`);
    const stuck = await agentIn("blog", { CLAUDE_CODE_SESSION_ID: "c90d41be-1a63" }, "/account", "--private");
    await stuck.cdp.send("Page.enable", {}, stuck.session);
    await stuck.evaluate("void setTimeout(alert)");
    await until("three thumbnails show", async () => (await page.locator(".tab img").count()) === 3);
    await row("claude in blog").getByText("stuck on a dialog").first().waitFor();
    await row("claude in checkout").getByText(/\d+ MB/).waitFor();
    assert.match(await row("claude in checkout").innerText(), /claude · .*checkout · 3f2a77c1[^]*\/form[^]*Signed in to acme.test · active .* \d+ MB/);
    await dashboard.shows("Got your login of acme.test");
    await dashboard.check("overview");

    await agentAt(box, await box.up("hostile", "--purpose", "<b>bold</b>"), `${shop.origin}/hostile`);
    await row("<b>bold</b>").getByText("<img src=x onerror=alert(1)>").waitFor();
  });

  await t.test("by keyboard, a lease is ended and a session is blocked, and the events say who did it", async () => {
    await dashboard.button("End the lease <b>bold</b>").press("Enter");
    await dashboard.check("confirm");
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await dashboard.shows("You stopped it.");
    await dashboard.button("End the lease").waitFor({ state: "detached" });
    await dashboard.button("Block claude in blog").press("Enter");
    await dashboard.button("Block the session").press("Enter");
    await dashboard.button("Block the session").waitFor({ state: "detached" });
    await box.refuses(2, /a person stopped/, "up", "--session", "c90d41be-1a63");
    await dashboard.button("Unblock c90d41be-1a63").press("Enter");
    await dashboard.shows("You unblocked it.");
    await box.up("c90d41be-1a63");
    await box.ok("down", "--session", "c90d41be-1a63");
    await dashboard.shows("Gave up its lease.");
    await page.getByLabel("Filter the events").fill("BOLD stopped");
    assert.equal(await page.locator(".events li").count(), 1);
    await page.getByLabel("Filter the events").clear();
  });

  await t.test("the history has a session's requests, and pictures to step through", async () => {
    await buyer.cdp.send("Page.navigate", { url: `${shop.origin}/pricing?plan=secret` }, buyer.session);
    await buyer.evaluate("fetch('/orders/7', { method: 'DELETE' }).then(() => {})");
    await until("both pages have a picture", async () => (await api("GET /api/v1/history?session=3f2a")).body.filter((entry) => entry.pictures).length === 2);
    await dashboard.button("History of claude in checkout").click();
    await dashboard.shows(`sent DELETE ${shop.origin}/orders/7 (204)`);
    await page.getByAltText(`The page at ${shop.origin}/pricing`, { exact: true }).waitFor();
    await dashboard.check("history");
    await until("it has stepped back to the first page", async () => {
      await dashboard.button("Previous").press("Enter");
      return page.getByAltText(`The page at ${shop.origin}/form`).isVisible();
    });
    await page.keyboard.press("Escape");
  });

  await t.test("the command log opens and closes, at the pace of the page", async () => {
    const requests = [];
    page.on("request", (request) => request.url().endsWith("/log") && requests.push(request));
    await dashboard.button("Command log").click();
    await dashboard.shows("Runtime.evaluate");
    await sleep(1000);
    await dashboard.button("Command log").click();
    await page.getByText("Runtime.evaluate").first().waitFor({ state: "detached" });
    assert.ok(requests.length < 10, `${requests.length} requests`);
  });

  await t.test("a kept browser is made with plain messages, has a URL that works, and keeps its logins", async () => {
    const create = async (name) => {
      await page.getByLabel("Name", { exact: true }).fill(name);
      await page.keyboard.press("Enter");
    };
    await dashboard.button("New browser").click();
    await create("my work");
    await dashboard.shows("A name cannot contain a space.");
    await dashboard.button("Cancel").click();
    await dashboard.button("New browser").click();
    await create(" Scraper ");
    await dashboard.button("Copy").click();
    await dashboard.shows("Copied.");
    const dialled = { cdp_ws: await page.evaluate("navigator.clipboard.readText()") };
    await agentAt(box, dialled, `${shop.origin}/login`);
    await dashboard.button("New browser").click();
    await create("SCRAPER");
    await dashboard.shows("There is a browser called Scraper already.");
    await page.keyboard.press("Escape");

    await dashboard.button("Terminate Scraper").click();
    await dashboard.button("Keep the profile").click();
    await page.getByRole("region", { name: "Browser Scraper" }).getByText("stopped", { exact: true }).waitFor();
    const again = await Cdp.connect(box, dialled.cdp_ws);
    assert.deepEqual((await again.send("Storage.getCookies")).cookies.map(({ name }) => name), ["user"]);
    await dashboard.button("Terminate Scraper").click();
    await dashboard.button("Delete the profile").click();
    await until("it is gone", async () => (await api("GET /api/sessions")).body.length === 0);
  });

  await t.test("thirty leases are counted, found and folded, and no button moves", async () => {
    const idle = [];
    for (let number = 1; number <= 28; number++) idle.push((await api("POST /api/v1/leases", { session: `worker-${number}` })).body);
    await dashboard.shows(/^30 agents$/);
    const places = () => page.locator("article button.danger").evaluateAll((buttons) => buttons.map((button) => button.getBoundingClientRect().top + scrollY));
    const before = await places();
    const late = await agentAt(box, idle[0], `${shop.origin}/notes`);
    void late.cdp.attempt("Tabmux.ask", { message: "Is this the right page?" });
    await row(/^worker-1$/).scrollIntoViewIfNeeded();
    await row(/^worker-1$/).locator("img").waitFor();
    await dashboard.shows("Is this the right page?");
    assert.deepEqual(await places(), before);

    const phone = await open(await link(), PHONE);
    await phone.page.locator(".tab img").first().waitFor();
    await phone.check("overview-phone");
    await phone.button("History of claude in checkout").click();
    await phone.page.locator(".frame img").waitFor();
    await phone.check("history-phone");
    await phone.page.close();

    await page.getByLabel("Find an agent").fill("pricing codex");
    assert.deepEqual(await page.locator("article h3").allInnerTexts(), ["Proofread the release notes"]);
    await page.getByLabel("Find an agent").clear();
    await dashboard.button("default").click();
    assert.equal(await page.locator("article").count(), 0);
    await dashboard.button("default").click();
  });

  await t.test("a seventh tab loads", async () => {
    const tabs = [];
    for (let count = 1; count < 7; count++) {
      const tab = await page.context().newPage();
      await tab.goto(await link());
      await tab.getByText("live", { exact: true }).waitFor();
      await tab.getByLabel("Find an agent").fill("none of them");
      tabs.push(tab);
    }
    for (const tab of tabs) await tab.close();
  });

  await t.test("nothing is captured for a hidden page, and a frozen daemon is not called live", async () => {
    await page.setViewportSize(DESKTOP.viewport);
    await page.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true })");
    await sleep(200);
    const captures = [];
    page.on("request", (request) => request.url().includes("thumbnail") && captures.push(request.url()));
    await sleep(2500);
    assert.deepEqual(captures, []);
    await page.evaluate("delete document.hidden");

    daemon.kill("SIGSTOP");
    try {
      await dashboard.shows("The daemon does not answer. What you see is from");
      assert.equal(await page.locator("header .pill").innerText(), "disconnected");
      if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/disconnected.png` });
    } finally {
      daemon.kill("SIGCONT");
    }
    await page.getByText("live", { exact: true }).waitFor();
    assert.deepEqual(dashboard.errors, []);
  });
});
