// The person signs in to a kept browser with an ordinary Chrome, and agents get the login.
// Needs: desktop

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { Desktop } from "./support/desktop.js";
import { sandbox, until } from "./support/sandbox.js";

/** A site whose /login sets a session cookie, a lasting one and an entry in localStorage. */
async function setUp(t) {
  const box = sandbox(t);
  const desktop = await Desktop.start(box);
  const visits = [];
  const server = http.createServer((request, response) => {
    visits.push(request.url);
    response.setHeader("content-type", "text/html");
    if (request.url !== "/login") return response.end(request.headers.cookie);
    response.setHeader("set-cookie", ["session=1; httponly", "lasting=2; max-age=600"]);
    return response.end(`<script>localStorage.token = 3; document.title = "webdriver " + navigator.webdriver</script>`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  box.defer(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;

  const startSignIn = async () => {
    const command = box.spawn(box.bin, ["sign-in", `${host}/login`, "--browser", "work"]);
    await desktop.focus("webdriver false");
    return command;
  };
  const seenBy = async (lease, expression = "document.body.innerText") => {
    const cdp = await Cdp.connect(box, lease.cdp_ws);
    return cdp.evaluate((await cdp.open(`http://${host}/account`)).session, expression);
  };
  return { box, desktop, visits, host, startSignIn, seenBy };
}

test("a sign-in has no debugging, and lasts for later leases with its session cookies and none of its tabs", async (t) => {
  const { box, desktop, visits, startSignIn, seenBy } = await setUp(t);
  const command = await startSignIn();
  assert.doesNotMatch(box.chromes()[0].command, /remote-debugging|automation|headless|no-sandbox/);
  await box.refuses(2, /a person is signing in to browser work/, "up", "--browser", "work");
  await box.refuses(1, /already open for signing in/, "sign-in", "example.com", "--browser", "WORK");
  const queued = box.up("first", "--browser", "work", "--wait", "60", "--headed");

  await desktop.xdotool("key", "ctrl+shift+w");
  const { code, stdout } = await command.done;
  assert.equal(code, 0);
  assert.match(stdout, /tabmux up --browser work/);
  assert.equal(await seenBy(await queued, "document.body.innerText + ' ' + localStorage.token"), "session=1; lasting=2 3");
  await box.ok("down", "first");

  for (const mode of ["--headless", "--headed"]) {
    // The first lease's last tab closes while Chrome lingers, and the second must neither lose the login nor reopen it.
    const owner = box.spawn("sleep", ["600"]);
    assert.equal(await seenBy(await box.up("one", "--browser", "work", mode, "--owner", String(owner.pid))), "session=1; lasting=2");
    owner.kill();
    await until("the lease has ended", async () => (await box.leases()).length === 0);
    visits.length = 0;
    assert.equal(await seenBy(await box.up("two", "--browser", "work", mode)), "session=1; lasting=2");
    await box.ok("down", "two");
    assert.deepEqual(visits.filter((url) => url !== "/favicon.ico"), ["/account"]);
  }
  assert.equal(await seenBy(await box.up("copy", "--sites", "127.0.0.1", "--from", "browser:work")), "session=1; lasting=2");
  assert.ok(!fs.existsSync(path.join(box.env.HOME, ".config/chromium")));
});

test("agents in the browser are named and unharmed, a lingering one gives way, and Ctrl-C saves the login", async (t) => {
  const { box, host, startSignIn, seenBy } = await setUp(t);
  const owner = box.spawn("sleep", ["600"]);
  const lease = await box.up("busy", "--browser", "work", "--keep", "--headless", "--owner", String(owner.pid));
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const { session } = await cdp.open("data:text/html,<title>mine</title>");
  await box.refuses(1, /agents are using browser work.*busy/, "sign-in", host, "--browser", "work");
  assert.equal(await cdp.evaluate(session, "document.title"), "mine");

  owner.kill();
  await cdp.closed;
  const command = await startSignIn();
  command.kill("SIGINT");
  assert.equal((await command.done).code, 0);
  assert.equal(await seenBy(await box.up("next", "--browser", "work")), "session=1; lasting=2");
});

test("a sign-in that cannot happen says why, and leaves no profile", async (t) => {
  const box = sandbox(t);
  await box.refuses(1, /no display/, "sign-in", "example.com", "--browser", "work");
  box.env.DISPLAY = ":9876";
  await box.refuses(1, /only http and https/, "sign-in", "file:///etc/passwd", "--browser", "work");
  for (const name of ["default", "mine"]) await box.refuses(1, /not a kept one/, "sign-in", "example.com", "--browser", name);
  await box.refuses(3, /cannot reach the display/, "sign-in", "localhost:1", "--browser", "work");
  assert.deepEqual((await box.json("list")).stopped, []);
});
