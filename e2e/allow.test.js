// Ports in a fence, what it has blocked, and `tabmux allow`.
// Needs: openssl

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { caller, serve } from "./support/api.js";
import { pageOf } from "./support/everyday.js";
import { REPO, sandbox, until } from "./support/sandbox.js";
import { Web, listen } from "./support/web.js";

const reaches = (page, url) => page.evaluate((it) => fetch(it, { mode: "no-cors" }).then((reply) => reply.type === "opaque", () => false), url);

test("a fence", async (t) => {
  const box = sandbox(t, { denied_sites: ["pay.cdn.test"] });
  const web = await Web.start(box);
  const { url } = await serve(box);
  web.pages["/needy"] = `<form><input name=email><input type=password></form>
    <script src="https://cdn.test/a.js"></script><link rel=stylesheet href="https://fonts.googleapis.com/css">`;
  const lease = await box.up("agent", "--only", "shop.test");
  const page = await pageOf(box, lease);
  await page.goto("https://shop.test/needy");

  await t.test("tells which hosts its pages needed, and none that Chrome asked for by itself", async () => {
    await until("both are told", async () => (await box.leases())[0].blocked.length >= 2);
    assert.match(await box.ok("list"), /Blocked for agent: cdn.test,fonts.googleapis.com /);
    assert.match((await box.up("agent")).notices.join(), /blocked cdn.test,fonts.googleapis.com\./);
  });

  await t.test("is widened with no loss of its tabs, within the config's rules, for good, and with an event", async () => {
    await page.evaluate("window.kept = 1");
    await box.refuses(1, /denied_sites has pay.cdn.test/, "allow", "cdn.test,pay.cdn.test", "--session", "agent");
    assert.equal(await reaches(page, "https://cdn.test/"), false);
    assert.deepEqual(await box.json("allow", "HTTPS://CDN.test/a.js, shop.test", "--session", "agent"), { only: ["shop.test", "cdn.test"], blocked: ["fonts.googleapis.com"] });
    assert.deepEqual([await reaches(page, "https://cdn.test/"), await reaches(page, "https://pay.cdn.test/"), await page.evaluate("kept")], [true, false, 1]);
    assert.equal((await page.goto("https://cdn.test/")).status(), 200);
    assert.equal((await box.up("agent", "--only", "shop.test")).cdp_ws, lease.cdp_ws);
    assert.deepEqual((await box.events()).filter(({ event }) => event === "allow").map(({ hosts }) => hosts), [["cdn.test"]]);
    await box.refuses(1, /Write localhost:8001/, "allow", "localhost:8000,8001", "--session", "agent");
    await box.up("free");
    await box.refuses(1, /has no fence/, "allow", "cdn.test", "--session", "free");
  });

  await t.test("is widened by a token only within its grant, and only its own", async () => {
    const call = caller(url, (await box.json("token", "create", "t", "--only", "shop.test,cdn.test:443")).token);
    assert.equal((await call("POST /api/v1/leases", { session: "s", only: ["cdn.test"] })).status, 403);
    assert.equal((await call("POST /api/v1/leases", { session: "s", proxy: "127.0.0.1:1" })).status, 403);
    await call("POST /api/v1/leases", { session: "s", only: ["shop.test"] });
    const allow = async (session, host) => (await call("POST /api/v1/allow", { session, hosts: [host] })).status;
    assert.deepEqual([await allow("s", "bank.test"), await allow("s", "cdn.test"), await allow("s", "cdn.test:443"), await allow("agent", "cdn.test:443")], [403, 403, 200, 400]);
  });

  await t.test("holds a port in a Chrome of the lease's own too, and finds a server on either loopback", async () => {
    box.configure({ ...box.config, chrome_args: web.flags.filter((flag) => !flag.startsWith("--host-resolver")) });
    const answer = (_, response) => response.end("here");
    const [allowed, neighbour] = [await listen(box, http.createServer(answer)), await listen(box, http.createServer(answer))];
    const onIpv6 = http.createServer(answer).listen(0, "::1");
    box.defer(() => onIpv6.close().closeAllConnections());
    await once(onIpv6, "listening");
    const own = await pageOf(box, await box.up("own", "--own", "--only", `localhost:${allowed}`));
    await own.goto(`http://localhost:${allowed}/`);
    assert.equal(await reaches(own, `https://localhost:${neighbour}/`), false);
    assert.equal(await own.evaluate(`fetch("http://localhost:${neighbour}/").then(() => true, () => false)`), false);
    for (const port of [neighbour, onIpv6.address().port]) {
      await box.ok("allow", `localhost:${port}`, "--session", "own");
      assert.equal(await (await own.goto(`http://localhost:${port}/`)).text(), "here");
    }
  });
});

test("a script can widen its run's fence, and is told at the end what was blocked", async (t) => {
  const box = sandbox(t);
  await Web.start(box);
  const script = box.file(
    "script.mjs",
    `import { execFileSync } from "node:child_process";
    import { chromium } from "${REPO}/node_modules/playwright-core/index.mjs";
    const browser = await chromium.launch();
    const page = await browser.newPage();
    await page.goto("https://bank.test/").catch(() => {});
    execFileSync("${box.bin}", ["allow", "cdn.test"]);
    await page.goto("https://cdn.test/");
    await browser.close();`,
  );
  await box.up("agent", "--only", "shop.test");
  const { code, stderr } = await box.tabmux(["run", "--session", "agent", "--only", "shop.test", "--", "node", script]);
  assert.deepEqual([code, stderr], [0, "tabmux: the fence blocked bank.test. Add those that the task needs to --only.\n"]);
  assert.deepEqual((await box.leases()).map(({ only }) => only), [["shop.test"]]);
});
