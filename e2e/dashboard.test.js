// The dashboard in a Chromium of the person's. SHOTS names a folder for a picture of each state.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { OFFLINE_FLAGS, TABMUX, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const app = (title, colour, body) => `<title>${title}</title><body style="margin:0;font:28px sans-serif">
  <h1 style="margin:0;padding:40px;background:${colour};color:white">${title}</h1><div style="padding:40px;height:3000px">${body}</div>`;
const LOGIN = app("Acme: enter your code", "#3b4fa8", `<form onsubmit="event.preventDefault(); window.entered = code.value + confirm('Trust this browser?')">
  <input id=code style="position:absolute;left:40px;top:200px;width:400px;font:inherit" placeholder="Six digits"></form>`);

test("the dashboard", async (t) => {
  const box = sandbox(t);
  box.configure({ ask_command: `printf %s "$TABMUX_ASK_LINK $TABMUX_ASK_MESSAGE" > ${box.dir}/webhook` });
  box.env.PATH = `${box.folder("bin")}:${box.env.PATH}`;
  box.file("bin/notify-send", `#!/bin/sh\necho "$@" > ${box.dir}/notified`);
  const [site, { url, admin }] = [await Site.start(box), await serve(box)];
  const browser = await chromium.launch({ executablePath: (await box.json("config")).chrome, args: OFFLINE_FLAGS, env: box.env });
  box.defer(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 1240, height: 820 }, permissions: ["clipboard-read", "clipboard-write"] });
  context.setDefaultTimeout(20_000);
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error()));
  const page = await context.newPage();
  const shot = (name, of = page) => process.env.SHOTS && of.screenshot({ path: `${process.env.SHOTS}/${name}.png` });
  const button = (name, of = page) => of.getByRole("button", { name, exact: true });
  const agent = async (session, html, ...flags) => {
    const cdp = await Cdp.connect(box, (await box.up(session, ...flags)).cdp_ws);
    const tab = await cdp.load((await cdp.targets())[0].targetId, site.url("page", session));
    await cdp.evaluate(tab.session, `document.write(${JSON.stringify(html)}), document.close()`);
    return { cdp, session: tab.session, evaluate: (expression) => cdp.evaluate(tab.session, expression) };
  };
  /** Clicks where the agent's page has that point. */
  const clickAt = async (view, x, y) => {
    const screen = view.locator(".stage.controlled img");
    const scale = (await screen.boundingBox()).width / 1280;
    await screen.click({ position: { x: x * scale, y: y * scale } });
  };

  await t.test("a code signs in one tab, once", async () => {
    const link = (await box.json("dashboard")).url;
    await page.goto(link);
    await page.getByText("No browser is running").waitFor();
    await shot("empty");
    await page.reload();
    await page.getByText("No browser is running").waitFor();
    const second = await context.newPage();
    await second.goto(link);
    await second.getByText("is used or has expired").waitFor();
    await shot("signed-out", second);
    assert.deepEqual([page.url(), await context.storageState()], [`${url}/`, { cookies: [], origins: [] }]);
    await second.close();
  });

  const login = await agent("checkout-fix", LOGIN, "--purpose", "Reproduce the checkout bug", "--origin", "tmux:%3", "--private");
  await t.test("leases show live, as text, with thumbnails and a log", async () => {
    const docs = await agent("docs-review", app("Release notes", "#1d6f52", "Version 4.2 adds saved carts."), "--purpose", "Proofread the release notes", "--origin", "tmux:%5");
    await docs.cdp.open(`data:text/html,${encodeURIComponent(app("Pricing", "#8a4a12", "Team: 12 a month"))}`);
    await until("three thumbnails show", async () => (await page.locator(".tab img").count()) === 3);
    await page.getByText(/\d+ MB/).waitFor();
    await shot("light");
    await agent("hostile", "<title><img src=x onerror=alert(1)></title>", "--purpose", "<b>bold</b>");
    await page.getByRole("heading", { name: "<b>bold</b>" }).waitFor();
    await button("End the lease <b>bold</b>").scrollIntoViewIfNeeded();
    await page.getByText("<img src=x onerror=alert(1)>").waitFor();
    await button("End the lease <b>bold</b>").press("Enter");
    await button("End the lease").click();
    await until("it has ended", async () => (await box.leases()).length === 2);
    await page.getByText("Command log").click();
    await page.getByText("Runtime.evaluate").first().waitFor();
  });

  await t.test("a kept browser is created, copied and terminated", async () => {
    await button("New browser").click();
    await page.getByLabel("Name").fill("no good");
    await page.keyboard.press("Enter");
    await page.getByText("cannot contain").waitFor();
    await page.getByLabel("Name").fill("a-scraper");
    await page.keyboard.press("Enter");
    await button("Copy").click();
    assert.equal(await page.evaluate("navigator.clipboard.readText()"), `${url.replace("http", "ws")}/cdp?session=a-scraper`);
    await page.emulateMedia({ colorScheme: "dark" });
    await button("Terminate a-scraper").click();
    await shot("confirm");
    await button("Delete the profile").click();
    await until("it is gone", async () => (await caller(url, admin)("GET /api/sessions")).body.length === 0);
  });

  await t.test("while the person has control, that agent's input waits", async () => {
    await page.locator(".tab", { hasText: "Acme" }).click();
    await button("Take control").click();
    await clickAt(page, 100, 215);
    let typed = false;
    const typing = login.cdp.send("Input.insertText", { text: "agent" }, login.session).then(() => (typed = true));
    await page.keyboard.type("me ");
    await page.mouse.wheel(0, 100);
    await until("the wheel turns", () => login.evaluate("scrollY > 0"));
    assert.equal(typed, false);
    await page.keyboard.press("Shift+Escape");
    await page.keyboard.press("Enter");
    await typing;
    assert.equal(await login.evaluate("[code.value, code.value = '', scrollTo(0, 0)][0]"), "me agent");
    await button("Close").click();
  });

  await t.test("an ask is answered by typing into the view that its link opens", async () => {
    const asking = box.spawn(TABMUX, ["ask", "Please enter the $(code) from your phone", "--session", "checkout-fix", "--json"]);
    await button("Help").waitFor();
    await shot("ask-dark");
    await page.setViewportSize({ width: 390, height: 800 });
    await shot("phone");
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
    const [link, ...words] = fs.readFileSync(`${box.dir}/webhook`, "utf8").split(" ");
    assert.equal(words.join(" "), "Please enter the $(code) from your phone");
    assert.match(fs.readFileSync(`${box.dir}/notified`, "utf8"), /checkout-fix asks/);
    const helper = caller(url, link.split("=")[1]);
    const [own, ...others] = (await helper("GET /api/v1/browsers")).body.browsers.flatMap((it) => it.leases);
    assert.deepEqual([others, (await helper("POST /api/v1/leases", { session: "x" })).status], [[], 403]);
    const prying = await Cdp.connect(box, `${url.replace("http", "ws")}/api/v1/leases/${own.id}/view?token=${link.split("=")[1]}`);
    await assert.rejects(prying.send("Storage.getCookies"), /may only watch/);
    await prying.send("Tabmux.takeControl");
    for (const method of ["Page.navigate", "Page.reload", "Input.dispatchDragEvent"]) await assert.rejects(prying.send(method), /may only watch/);
    await prying.send("Tabmux.giveBack");
    assert.equal((await helper(`POST /api/v1/leases/${own.id}/ask`, { message: "again" })).status, 403);

    const view = await context.newPage();
    await view.goto(link);
    await clickAt(view, 100, 215);
    await view.keyboard.type("4711x");
    await view.keyboard.press("Backspace");
    await view.evaluate("navigator.clipboard.writeText('é9')");
    await view.keyboard.press("Control+v");
    await view.keyboard.press("Enter");
    await view.getByText("Trust this browser?").waitFor();
    await shot("live", view);
    await button("OK", view).click();
    await view.setViewportSize({ width: 390, height: 800 });
    await view.getByLabel("A note").fill("signed in");
    await shot("live-phone", view);
    await button("Done", view).click();
    const { code, stdout } = await asking.done;
    assert.deepEqual([code, JSON.parse(stdout), await login.evaluate("entered")], [0, { outcome: "done", note: "signed in" }, "4711é9true"]);
    await Promise.all([view.getByText("Thank you").waitFor(), prying.closed]);
    await view.reload();
    await view.getByText("This link has expired").waitFor();
    await view.close();
    const logs = [await box.ok("log", "default"), await box.ok("events"), fs.readFileSync(`${box.home}/events.jsonl`)].join();
    assert.doesNotMatch(logs, /4711é|dispatchKeyEvent|signed in/);
  });

  await t.test("over CDP an ask can be declined, and one that nobody answers times out", async () => {
    const asked = login.cdp.send("Tabmux.ask", { message: "Pay?" });
    assert.match((await login.cdp.event("Tabmux.asked")).link, /#ask=/);
    await button("Help").click();
    await button("Decline").click();
    assert.deepEqual(await asked, { outcome: "declined", note: "" });
    await box.refuses(2, /timeout/, "ask", "Anybody?", "--session", "checkout-fix", "--timeout", "0.2");
  });

  await t.test("nothing is captured for a hidden page, and a lost daemon is shown", async () => {
    await page.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true })");
    await sleep(1000);
    const captures = [];
    page.on("request", (request) => captures.push(request.url()));
    await sleep(3000);
    assert.deepEqual(captures.filter((it) => it.includes("thumbnail")), []);
    await page.evaluate("delete document.hidden");
    await page.setViewportSize({ width: 1240, height: 820 });
    await box.ok("stop");
    await page.getByText("does not answer").waitFor();
    await shot("disconnected");
    assert.deepEqual(errors, []);
  });
});
