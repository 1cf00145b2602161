// How an ask reaches the person, and its answer the agent.
// Needs: desktop notifications
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { callLocally, caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { DESKTOP, agentAt, personsBrowser } from "./support/dashboard.js";
import { Desktop } from "./support/desktop.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";
import { Shop } from "./support/shop.js";
import { certificate } from "./support/web.js";

/** Starts `tabmux ask`, and gives its link and all that it says on stderr. */
async function ask(box, ...words) {
  const asking = box.spawn(TABMUX, ["ask", "--session", "agent", "--json", ...words]);
  let said = "";
  asking.stderr.on("data", (data) => (said += data));
  const [link] = await until("it prints its link", () => /http\S+#ask=\w+/.exec(said));
  return { link, said: () => said, done: asking.done };
}

const answer = (box, lease, outcome) => callLocally(box, `POST /api/v1/leases/${lease.id}/answer`, { outcome });

test("a real notification server shows the ask, as text and without its link", async (t) => {
  const box = sandbox(t, { headless: true });
  await Desktop.start(box);
  const bus = box.spawn("dbus-daemon", ["--session", "--nofork", "--print-address", `--address=unix:path=${box.dir}/bus`]);
  box.env.DBUS_SESSION_BUS_ADDRESS = String(await once(bus.stdout, "data")).trim();
  let shown = "";
  box.spawn("dunst", ["-print"]).stdout.on("data", (data) => (shown += data));
  await until("it has its name on the bus", async () => {
    const question = ["--session", "--print-reply", "--dest=org.freedesktop.DBus", "/", "org.freedesktop.DBus.ListNames"];
    return (await box.output("dbus-send", question)).includes("Notifications");
  });
  const lease = await box.up("agent");
  const asking = await ask(box, "Enter the <b>code</b> $(now)");
  await until("it is shown", () => shown.includes("agent asks: Enter the &lt;b&gt;code&lt;/b&gt; $(now)"));
  await answer(box, lease, "done");
  assert.equal((await asking.done).code, 0);
  assert.doesNotMatch(shown + asking.said().replace(asking.link, ""), /#ask=|nobody could be notified/);
});

test("an agent learns whether anybody was notified, and its link gives no more than the view", async (t) => {
  const box = sandbox(t);
  const lease = await box.up("agent");
  await box.up("other");
  const browser = await chromium.connectOverCDP(lease.cdp_ws);
  const [context] = browser.contexts();
  const cdp = await context.newCDPSession(context.pages()[0]);
  const announced = new Promise((resolve) => cdp.on("Tabmux.asked", resolve));
  const asked = cdp.send("Tabmux.ask", { message: "Pay?", timeout: 300 });
  const { link, notice } = await announced;
  assert.match(notice, /nobody could be notified/);

  const { origin, hash } = new URL(link);
  const secret = hash.split("=")[1];
  const helper = caller(origin, secret);
  assert.deepEqual((await helper("GET /api/v1/browsers")).body.browsers.flatMap((it) => it.leases).map(({ id }) => id), [lease.id]);
  assert.equal((await helper("GET /api/v1/history")).status, 403);
  for (const [route, body] of [["leases", { session: "x" }], ["blocks", { session: "other" }], [`leases/${lease.id}/ask`, { message: "again" }]]) {
    assert.equal((await helper(`POST /api/v1/${route}`, body)).status, 403, route);
  }
  const prying = await Cdp.connect(box, `${origin.replace("http", "ws")}/api/v1/leases/${lease.id}/view?token=${secret}`);
  for (const method of ["Storage.getCookies", "Tabmux.reload", "Tabmux.describe"]) await assert.rejects(prying.send(method), /may only watch/);
  await prying.send("Tabmux.takeControl");
  for (const method of ["Page.navigate", "Page.reload", "Runtime.evaluate", "Input.dispatchDragEvent"]) await assert.rejects(prying.send(method), /may only watch/);
  await answer(box, lease, "declined");
  assert.deepEqual(await asked, { outcome: "declined", note: "" });
  await prying.closed;

  await box.refuses(2, /nobody could be notified[^]*timeout/, "ask", "Anybody?", "--session", "agent", "--timeout", "0.2");
  box.configure({ ask_command: `printf %s "$TABMUX_ASK_LINK $TABMUX_ASK_MESSAGE" > ${box.dir}/webhook` });
  const asking = await ask(box, "Enter the $(code)");
  await until("ask_command has run", () => fs.existsSync(`${box.dir}/webhook`) && fs.readFileSync(`${box.dir}/webhook`, "utf8") === `${asking.link} Enter the $(code)`);
  await box.ok("stop");
  const { code, stdout, stderr } = await asking.done;
  assert.deepEqual([code, JSON.parse(stdout).outcome, /notified/.test(stderr)], [2, "withdrawn", false]);
});

test("an ask and its link outlive the daemon", async (t) => {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  const lease = await box.up("agent");
  await agentAt(box, lease, `${shop.origin}/form`);
  const asking = await ask(box, "Your name, please");
  const view = await (await personsBrowser(box))(asking.link);
  await view.hasControl();
  for (const stop of [async () => process.kill((await box.json("status")).pid, "SIGKILL"), () => box.ok("stop", "--keep-browsers")]) {
    await Promise.all([view.shows("Connecting again"), stop()]);
    await view.shows("You have control");
  }
  await view.clickAt(100, 385);
  await view.page.keyboard.type("Ada");
  await view.button("Done").click();
  assert.deepEqual(JSON.parse((await asking.done).stdout), { outcome: "done", note: "" });

  const askOverCdp = async () => {
    const cdp = await Cdp.connect(box, lease.cdp_ws);
    const reply = cdp.attempt("Tabmux.ask", { message: "Once more" });
    return { cdp, reply, link: (await cdp.event("Tabmux.asked")).link };
  };
  const before = await askOverCdp();
  await box.ok("stop", "--keep-browsers");
  await box.ok("list");
  const after = await askOverCdp();
  assert.equal(after.link, before.link);
  await answer(box, lease, "done");
  assert.equal((await after.reply).result.outcome, "done");
  const session = await after.cdp.attach((await after.cdp.targets())[0].targetId);
  assert.equal(await after.cdp.evaluate(session, "first.value"), "Ada");
});

test("the live view works behind TLS", async (t) => {
  const box = sandbox(t);
  const shop = await Shop.start(box);
  const { cert, key } = await certificate(box);
  await serve(box, "--tls-cert", cert, "--tls-key", key);
  const agent = await agentAt(box, await box.up("agent"), `${shop.origin}/form`);
  const asking = await ask(box, "Your name, please");
  const view = await (await personsBrowser(box))(asking.link.replace(/^http:/, "https:"), { ...DESKTOP, ignoreHTTPSErrors: true });
  await view.clickAt(100, 385);
  await view.page.keyboard.type("Ada");
  await view.button("Done").click();
  assert.equal((await asking.done).code, 0);
  assert.equal(await agent.evaluate("first.value"), "Ada");
});
