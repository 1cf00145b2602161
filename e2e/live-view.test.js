// Signing in through the live view, with a mouse and keys, and on a phone.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { PHONE, PHONE_ON_ITS_SIDE, agentAt, personsBrowser } from "./support/dashboard.js";
import { sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";

async function setUp(t) {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  const agent = await agentAt(box, await box.up("checkout-fix", "--private", "--purpose", "Reproduce the checkout bug"), `${shop.origin}/form`);
  // What the agent's own session says of its page still passes while the person has control.
  const values = async () => (await agent.cdp.send("Accessibility.getFullAXTree", {}, agent.session)).nodes.map((node) => node.value?.value);
  const ask = async (message, timeout) => {
    agent.cdp.heard.length = 0;
    const answer = agent.cdp.send("Tabmux.ask", { message, timeout }, agent.session);
    answer.catch(() => {});
    return { answer, link: (await agent.cdp.event("Tabmux.asked")).link };
  };
  const goTo = (path) => agent.cdp.load(agent.targetId, shop.origin + path);
  return { box, shop, agent, ask, goTo, values, open: await personsBrowser(box) };
}

/** A network between the person and the daemon, which can be cut. */
async function flakyNetwork(box, link) {
  const url = new URL(link);
  const { port } = url;
  const sockets = [];
  const server = net.createServer((near) => {
    const far = net.connect(Number(port), "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => sockets.splice(0).forEach((socket) => socket.destroy());
  box.defer(() => (server.close(), cut()));
  url.port = server.address().port;
  return { link: url.href, cut };
}

test("with a mouse and keys", async (t) => {
  const { box, shop, agent, ask, goTo, open } = await setUp(t);
  await agent.cdp.send("Target.createTarget", { url: `${shop.origin}/account` });
  const first = await ask("Please enter the code from your phone");
  const view = await open(first.link);
  const { page } = view;

  await t.test("an ask opens on its own tab, where a list, a file, a paste and a drag all work", async () => {
    await view.isAt("/form");
    await view.clickAt(100, 115);
    await view.button("<b>Belgium").waitFor();
    await view.check("live-list");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await view.button("Denmark").waitFor({ state: "detached" });

    await view.clickAt(80, 175);
    await page.getByLabel("Choose a file").setInputFiles({ name: "id.txt", mimeType: "text/plain", buffer: Buffer.from("Ada, né Byron") });
    await page.getByLabel("Choose a file").waitFor({ state: "detached" });

    await page.evaluate("navigator.clipboard.writeText('471109')");
    await view.clickAt(55, 235);
    await page.keyboard.press("Control+v");
    await view.clickAt(100, 385);
    await page.keyboard.type("Ax");
    await page.keyboard.press("Backspace");
    await page.keyboard.press("Control+v");
    await page.keyboard.type("é");

    const knob = await view.pointAt(48, 310);
    await page.mouse.move(knob.x, knob.y);
    await page.mouse.down();
    await page.mouse.move(1275, 5, { steps: 4 });
    await page.mouse.up();
    await page.mouse.move(knob.x, knob.y);
    await view.check("live");
    await page.getByLabel("A note").fill("signed in");
    await view.button("Done").click();
    assert.deepEqual(await first.answer, { outcome: "done", note: "signed in" });
    const form = await agent.evaluate(`file.files[0].text().then((text) => [changed, text, [...code.children].map((box) => box.value).join(), first.value, slid])`);
    assert.deepEqual(form, ["Denmark", "Ada, né Byron", "4,7,1,1,0,9", "A471109é", "100"]);
    await view.shows("Thank you");
  });

  await t.test("a second link opens in the same tab, for HTTP's sign-in, Back and Reload", async () => {
    await goTo("/private");
    const { link, answer } = await ask("Sign in, please");
    await page.goto(link);
    await view.button("Sign in").click();
    await view.shows(`Sign in to ${shop.origin}`);
    await page.keyboard.type("ada");
    await page.keyboard.press("Tab");
    await page.keyboard.type("wrong\n");
    await view.shows("did not accept");
    await page.keyboard.type("open sesame");
    await view.check("live-password");
    await page.keyboard.press("Enter");
    await view.button("Welcome").waitFor();
    await view.button("Back").click();
    await view.isAt("/form");
    shop.pages["/form"] = "<title>Loaded again</title>";
    await view.button("Reload").click();
    await view.button("Loaded again").waitFor();
    await view.button("Decline").click();
    assert.equal((await answer).outcome, "declined");
    const logs = [await box.ok("log", "default"), await box.ok("events"), await box.ok("history", "--json")].join();
    assert.doesNotMatch(logs, /sesame|471109|dispatchKeyEvent|signed in/);
  });

  await t.test("a form in another site's frame takes the same", async () => {
    const other = shop.origin.replace("127.0.0.1", "localhost");
    delete shop.pages["/form"];
    shop.pages["/framed"] = `<iframe src="${other}/form" style="border: 0; width: 900px; height: 700px"></iframe>`;
    await goTo("/framed");
    const { link, answer } = await ask("In the frame, please");
    await page.goto(link);
    await view.isAt("/framed");
    await view.clickAt(100, 115);
    await view.button("Denmark").click();
    await view.clickAt(80, 175);
    await page.getByLabel("Choose a file").setInputFiles({ name: "framed.txt", mimeType: "text/plain", buffer: Buffer.from("Ada") });
    await page.getByLabel("Choose a file").waitFor({ state: "detached" });
    await view.button("Done").click();
    await answer;
    assert.ok((await box.ok("history")).includes(`gave the file framed.txt to ${other}/form`));
  });

  await t.test("a popup is followed and left, and a break in the network is mended", async () => {
    await goTo("/cart");
    const { link, answer } = await ask("Use the other sign-in");
    const network = await flakyNetwork(box, link);
    await page.goto(network.link);
    await view.isAt("/cart");
    await view.hasControl();
    const meddling = agent.cdp.attempt("Input.insertText", { text: "socks" }, agent.session);
    network.cut();
    await view.shows("Connecting again");
    await view.shows("You have control, and the agent waits. Shift");
    assert.equal(await Promise.race([meddling, "still waiting"]), "still waiting");
    await view.clickAt(100, 555);
    await view.isAt("/popup");
    await view.clickAt(100, 130);
    await view.isAt("/account");
    await view.button("Done").click();
    await answer;
  });

  const person = await open((await box.json("dashboard")).url);
  await t.test("watching answers no dialog, and a second view can take over", async () => {
    await goTo("/cart");
    await agent.cdp.send("Page.enable", {}, agent.session);
    await person.page.locator(".tab", { hasText: "Cart" }).click();
    await person.shows("You are only watching");
    await agent.evaluate("void setTimeout(() => (window.confirmed = window.confirm('Trust this browser?')))");
    await person.shows("Trust this browser?");
    assert.equal(await person.button("OK").count(), 0);
    await person.button("Take control to answer").click();
    await person.button("OK").waitFor();
    await person.check("live-dialog");
    await person.page.keyboard.press("Enter");
    await person.button("OK").waitFor({ state: "detached" });

    await page.goto((await box.json("dashboard")).url);
    await page.locator(".tab", { hasText: "Cart" }).click();
    await view.button("Take over").click();
    await person.shows("Another view has control");
    await view.hasControl();
    await page.keyboard.press("Shift+Escape");
    await page.keyboard.press("Enter");
    await person.shows("You are only watching");
    assert.equal(await agent.evaluate("confirmed"), true);
    await person.button("Close").click();
  });

  await t.test("the person is told when the ask runs out, the tab crashes, or Chrome dies", async () => {
    const { link } = await ask("Be quick", 4);
    await page.goto(link);
    await view.shows("The agent has stopped waiting");
    await until("the agent has control", async () => !(await box.leases())[0].controlled);

    await person.button("Help").waitFor({ state: "detached" });
    await person.page.locator(".tab", { hasText: "Cart" }).click();
    await person.isAt("/cart");
    void agent.cdp.attempt("Page.navigate", { url: "chrome://crash" }, agent.session);
    await person.shows("This tab has crashed");
    await person.button("Take control").click();
    await person.button("Reload it").waitFor();
    process.kill(box.chromes()[0].pid, "SIGKILL");
    await person.shows("Its Chrome is not running");
    await box.ok("down", "--all");
    await person.shows("This lease has ended");
    assert.deepEqual([view.errors, person.errors], [[], []]);
  });
});

test("on a phone", async (t) => {
  const { agent, ask, values, open } = await setUp(t);
  const { link, answer } = await ask("Please fill this in. ".repeat(90));
  const view = await open(link, PHONE);
  const { page } = view;
  const fingers = await page.context().newCDPSession(page);
  const touch = (type, ...touchPoints) => fingers.send("Input.dispatchTouchEvent", { type, touchPoints: touchPoints.map((point, id) => ({ ...point, id })) });
  const tapAt = async (x, y) => {
    const point = await view.pointAt(x, y);
    await page.touchscreen.tap(point.x, point.y);
  };
  const sizeOf = (selector) => page.locator(selector).boundingBox();
  await view.hasControl();

  await t.test("a long message leaves the picture its room and the address in sight, either way up", async () => {
    assert.ok((await sizeOf(".stage")).height > 380);
    await view.check("live-phone");
    await page.setViewportSize(PHONE_ON_ITS_SIDE);
    await until("the picture fills the height", async () => (await sizeOf(".stage img")).height > 280);
    await view.check("live-phone-side");
    for (const selector of [".address .site", "button[value=done]"]) {
      const { y, height } = await sizeOf(selector);
      assert.ok(y >= 0 && y + height <= PHONE_ON_ITS_SIDE.height, selector);
    }
    await page.setViewportSize(PHONE.viewport);
    await until("the picture fits the width", async () => (await sizeOf(".stage img")).width <= PHONE.viewport.width);
  });

  await t.test("two fingers zoom, and one drags a slider", async () => {
    const { x, y } = await view.pointAt(60, 310);
    await touch("touchStart", { x, y: y - 20 }, { x, y: y + 20 });
    for (const apart of [30, 40]) await touch("touchMove", { x, y: y - apart }, { x, y: y + apart });
    await touch("touchEnd");
    await until("the picture has doubled", async () => (await sizeOf(".stage img")).width > 700);

    const [knob, end] = [await view.pointAt(48, 310), await view.pointAt(500, 310)];
    await touch("touchStart", knob);
    await until("the slider is at its end", async () => {
      await touch("touchMove", { x: end.x + Math.random(), y: end.y });
      return (await values()).includes(100);
    });
    await touch("touchEnd");
  });

  await t.test("a tap on a field zooms in, and a word that is being composed stays in that field", async () => {
    await tapAt(200, 385);
    await until("the field can be read", async () => (await sizeOf(".stage img")).width > 1000);
    await page.locator("#keyboard:focus").waitFor();
    await fingers.send("Input.imeSetComposition", { text: "Ada", selectionStart: 3, selectionEnd: 3 });
    await until("the word shows", async () => (await values()).includes("Ada"));
    await tapAt(200, 465);
    await page.keyboard.insertText("Byron");
    await until("the second word shows", async () => (await values()).includes("Byron"));
    await page.setViewportSize({ width: 390, height: 440 });
    await until("the field is clear of the keyboard", async () => {
      const [stage, field] = [await sizeOf(".stage"), await view.pointAt(40, 465)];
      return field.x >= stage.x && field.y < stage.y + stage.height;
    });
    await view.check("live-phone-typing");
    await page.setViewportSize(PHONE.viewport);
    await view.button("Done").tap();
    await answer;
    assert.deepEqual(await agent.evaluate("[first.value, second.value, slid]"), ["Ada", "Byron", "100"]);
  });
});
