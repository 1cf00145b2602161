// Named browsers, tokens and the API, as other machines use them.
// Needs: desktop namespaces openssl schemathesis root
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { Desktop } from "./support/desktop.js";
import { twoNetworks } from "./support/machines.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";
import { Site } from "./support/site.js";

const ws = (url) => url.replace("http", "ws");
const tokenFor = async (box, ...args) => (await box.ok("token", "create", ...args)).trim();
const withHost = (url, host) => new Promise((resolve) => http.get(url, { headers: { host } }, (response) => resolve(response.resume().statusCode)));

test("from another network, agent-browser signs in, and the login outlives the browser", async (t) => {
  const box = sandbox(t);
  const { desktop, centre } = await twoNetworks(box);
  const page = "q.url == '/in' ? r.setHeader('set-cookie', 'user=ada; max-age=9999') : 0, r.setHeader('content-type', 'text/html'), r.end('<a href=/in>Sign in</a> as ' + q.headers.cookie)";
  desktop.spawn("node", "-e", `require("http").createServer((q, r) => (${page})).listen(8000)`);
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => path.join(box.dir, name));
  const daemon = desktop.spawn(TABMUX, "serve", "-proxy-addr", ":9000", "-ui-addr=:9001");
  await once(daemon.stderr, "data");
  const token = await tokenFor(box, "scraper", "--browsers", "s1");
  const browse = (name, ...args) => centre.output("agent-browser", "--session", name, "--cdp", `ws://10.9.0.1:9000/cdp?session=s1&who=scraper@dc1&token=${token}`, ...args);
  const remote = (...args) => centre.output("TABMUX_URL=10.9.0.1:9001", `TABMUX_TOKEN=${token}`, `TABMUX_HOME=${box.dir}/none`, TABMUX, ...args);
  await browse("first", "open", "http://127.0.0.1:8000/");
  await browse("first", "click", "a");
  await browse("first", "wait", "--url", "**/in");
  await centre.output("agent-browser", "--session", "first", "close");
  assert.match(await browse("later", "get", "url"), /8000\/in/);
  assert.match(await remote("ls"), /s1: kept[^]*scraper@dc1/);
  assert.match(await remote("log", "s1"), /Page.navigate/);
  assert.match(await remote("health"), /chromium/);
  await centre.output("agent-browser", "--session", "later", "close");
  await remote("rm", "s1");
  assert.deepEqual(box.chromes(), []);
  assert.match(await remote("new", "s1"), /ws:\/\/10.9.0.1:9000\/cdp\?session=s1$/m);
  await browse("last", "open", "http://127.0.0.1:8000/");
  assert.match(await browse("last", "get", "text", "body"), /user=ada/);
  await centre.output("agent-browser", "--session", "last", "close");

  await box.ok("stop");
  await box.output("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, "-subj", "/CN=desk",
    "-addext", "subjectAltName=IP:10.9.0.1", "-addext", "basicConstraints=CA:FALSE"]);
  await once(desktop.spawn(TABMUX, "serve", "--listen", ":9001", "--tls-cert", cert, "--tls-key", key).stderr, "data");
  await assert.rejects(remote("health"), /takes TLS/);
  const secure = ["TABMUX_URL=wss://10.9.0.1:9001/cdp?session=x", `TABMUX_TOKEN=${token}`, `TABMUX_HOME=${box.dir}/none`];
  await assert.rejects(centre.output(...secure, TABMUX, "health"), /certificate/);
  assert.match(await centre.output(...secure, `SSL_CERT_FILE=${cert}`, TABMUX, "up"), /wss:\/\/10.9.0.1:9001\/devtools/);
  const link = centre.spawn(...secure.slice(1), `SSL_CERT_FILE=${cert}`, TABMUX, "link", "connect", "https://10.9.0.1:9001");
  assert.match(String(await once(link.stderr, "data")), /link is up/);
  assert.match(await centre.output(secure[2], TABMUX, "up"), /ws:\/\/127.0.0.1/);
  await box.ok("token", "revoke", "scraper");
  assert.match((await link.done).stderr, /revoked/);
});

test("the control API, its flags, and its bad input", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  box.folder("old/Earlier");
  await box.refuses(1, /folder of its own/, "serve", "-data-root", ".");
  const { url, ui, admin, daemon } = await serve(box, "-ui-addr", "127.0.0.1:0", "-data-root", "old", "-public-host", "desk.example",
    "-idle-ttl=3s", "-command-log-size", "5", "--launch-timeout", "1m30s", "-chrome-bin", "chromium");
  const api = caller(ui, admin);
  const dial = (query) => Cdp.connect(box, `${ws(url)}/cdp?token=${admin}&${query}`);
  assert.deepEqual((await api("GET /api/sessions")).body.map(({ name, state }) => [name, state]), [["Earlier", "stopped"]]);
  assert.equal((await caller(url, admin)("GET /api/sessions")).status, 404);

  const [one, same, other] = await Promise.all([dial("session=earlier"), dial("session=earlier&who=me"), dial("session=earlier&agent=b")]);
  assert.equal(box.processes().filter(({ command }) => command.includes("old/Earlier") && !command.includes("--type=")).length, 1);
  const { session } = await one.open(site.url("page", "one"));
  assert.deepEqual([(await same.targets()).length, (await other.targets()).length], [2, 1]);
  const { cursor } = (await api("GET /api/sessions/earlier/log")).body;
  await one.send("Input.insertText", { text: "hush" }, session);
  await one.attempt("Page.navigate", { url: "file:///hush" }, session);
  const { entries } = (await api(`GET /api/sessions/earlier/log?since=${cursor}`)).body;
  assert.deepEqual(entries.map(({ method, failed }) => [method, failed]), [["Input.insertText", false], ["Page.navigate", true]]);
  const { body } = await api("GET /api/sessions/earlier");
  assert.deepEqual([body.who, body.connections, body.log.length, body.dial_url], ["me", 3, 5, `ws://desk.example:${new URL(url).port}/cdp?session=earlier`]);
  assert.doesNotMatch(JSON.stringify(body), /hush|127\.0/);
  const proxied = await api("GET /api/sessions/earlier", undefined, { "x-forwarded-proto": "https", "x-forwarded-host": "edge" });
  assert.equal(proxied.body.dial_url, "wss://desk.example/cdp?session=earlier");
  for (const client of [one, same, other]) client.socket.close();
  await until("it is stopped", async () => (await api("GET /api/sessions/earlier")).body.state === "stopped");
  await api("DELETE /api/sessions/earlier?keepProfile=false");
  assert.deepEqual(fs.readdirSync(path.join(box.dir, "old")), []);

  await box.up("local", "--browser", "scratch");
  const refused = [
    ...[".", "..", "a/b", "a b", "", "x".repeat(200), 7].map((name) => [400, "POST /api/sessions", { name }]),
    ...["default", "mine", "scratch"].map((name) => [409, "POST /api/sessions", { name }]),
    [400, "POST /api/sessions", "{"], [413, "POST /api/sessions", " ".repeat(300_000)], [405, "PUT /api/sessions"], [404, "DELETE /api/sessions/none"],
    [400, "DELETE /api/sessions/a?keepProfile=maybe"], [400, "GET /api/v1/leases/x/tabs"], [404, "POST /api/v1/stop", {}],
  ];
  for (const [status, line, sent] of refused) {
    const answer = await api(line, sent);
    assert.deepEqual([answer.status, typeof answer.body.error], [status, "string"], `${line} ${JSON.stringify(answer)}`);
  }
  await assert.rejects(dial("session=scratch"), /409/);
  assert.match((await api("GET /metrics")).body, /^tabmux_leases 1$[^]*events_total{event="lease-start"} 3/m);

  const strangers = await Promise.all(Array.from({ length: 300 }, async () => {
    const socket = net.connect(new URL(ui).port, "127.0.0.1").on("error", () => {}).resume();
    box.defer(() => socket.destroy());
    return once(socket, "connect").then(() => socket);
  }));
  await until("the oldest strangers are dropped", () => strangers.filter((socket) => socket.closed).length >= 44);
  assert.equal((await api("GET /api/health")).body.ok, true);

  const kept = await dial("session=stays");
  await kept.open(site.url("page", "stays"));
  daemon.kill();
  await daemon.done;
  assert.deepEqual((await box.browsers()).map(({ name, leases }) => [name, leases[0].tabs]), [["stays", 2]]);
});

test("a token has what it is granted, and nothing of the desktop's files", async (t) => {
  const box = sandbox(t);
  const site = await Site.start(box);
  const [plain, fenced] = [await tokenFor(box, "plain"), await tokenFor(box, "fenced", "--only", "127.0.0.1", "--browsers", "team-*")];
  const { url, admin } = await serve(box);
  assert.ok(fs.globSync(`${box.home}/{state*,events*}`).every((file) => !fs.readFileSync(file, "latin1").includes(plain)));
  box.inHome("sessions/Default");
  await box.up("s", "--purpose", "the person's");
  const api = caller(url, plain);
  const events = await fetch(`${url}/api/v1/events?token=${plain}`, { headers: { accept: "text/event-stream" } });
  for (const route of ["/api/sessions", "/api/health", "/metrics", "/status", "/json/version", "/cdp?session=a", "/api/v1/browsers?token=wrong"]) {
    assert.equal((await caller(url)(`GET ${route}`)).status, 401, route);
  }
  const launch = { flags: ["--renderer-cmd-prefix=touch"], urls: [], profile_files: {}, below: [] };
  for (const wish of [{ browser: "work" }, { jar: "shared" }, { browser: "mine" }, { sites: ["example.com"] }, { account: "a" }, { launch }]) {
    assert.equal((await api("POST /api/v1/leases", { session: "s", ...wish })).status, 403, JSON.stringify(wish));
  }
  for (const line of ["GET /api/v1/tokens", "POST /api/v1/dashboard", "DELETE /api/sessions/work"]) assert.equal((await api(line)).status, 403, line);
  assert.equal((await api("GET /api/sessions", undefined, { origin: site.origin })).status, 403);
  assert.deepEqual((await caller(url, fenced)("POST /api/v1/leases", { session: "s", browser: "team-1" })).body.only, ["127.0.0.1"]);
  assert.equal((await caller(url, fenced)("POST /api/v1/leases", { session: "t", only: ["a.test"] })).status, 403);

  const { body: lease } = await api("POST /api/v1/leases", { session: "s", config_file: "/none", env: { PATH: "/none" } });
  assert.deepEqual([lease.jar, (await api("GET /api/v1/browsers")).body.browsers.flatMap((it) => it.leases).length], ["private", 1]);
  assert.equal((await api(`DELETE /api/v1/leases/${(await box.leases())[0].id}`)).status, 404);
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const { session } = await cdp.open(site.url("page", "remote"));
  await assert.rejects(cdp.send("DOM.setFileInputFiles", { files: ["/etc/hostname"], nodeId: 1 }, session), /remote/);
  await assert.rejects(cdp.send("Page.navigate", { url }, session), /own pages/);
  await cdp.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: box.dir, eventsEnabled: true });
  await cdp.click(session, "#download");
  await cdp.event("Browser.downloadProgress", ({ state }) => state === "canceled");
  assert.deepEqual(fs.globSync(`${box.dir}/**/report*`), []);

  const browser = await chromium.connectOverCDP(url, { headers: { authorization: `Bearer ${plain}` } });
  const given = (await api("GET /json/version")).body.webSocketDebuggerUrl;
  assert.equal((await caller(url, new URL(given).searchParams.get("token"))("GET /api/v1/browsers")).status, 401);
  const [fresh, counted] = [await Cdp.connect(box, `${ws(url)}/cdp?browser=default&token=${admin}`), (await box.leases()).length];
  fresh.socket.close();
  await until("its lease has ended", async () => (await box.leases()).length === counted - 1);

  await box.ok("token", "revoke", "PLAIN");
  await Promise.all([cdp.closed, until("Playwright is cut off", () => !browser.isConnected())]);
  assert.equal((await api("GET /api/v1/browsers")).status, 401);
  const heard = await events.text();
  assert.match(heard, /lease-start/);
  assert.doesNotMatch(heard, /person's|fenced/);
});

test("--no-auth reaches only its own browsers, in which the person's tabs join the lease", async (t) => {
  const box = sandbox(t);
  const [desktop, site] = [await Desktop.start(box), await Site.start(box)];
  const { url, said } = await serve(box, "--no-auth", "-shutdown-kills-browsers");
  await box.up("s", "--browser", "work", "--keep", "--headless");
  const dial = (query) => Cdp.connect(box, `${ws(url)}/cdp?${query}`);
  for (const query of ["session=work", "browser=work", "browser=mine", "browser=default"]) await assert.rejects(dial(query), /403/);
  assert.match(said(), /warning: with --no-auth/);
  assert.equal((await caller(url)("POST /api/v1/leases", { session: "a", browser: "b", sites: ["example.com"] })).status, 403);
  assert.equal((await caller(url)("GET /api/sessions", undefined, { origin: "http://evil.test" })).status, 403);
  assert.deepEqual([await withHost(`${url}/api/sessions`, "evil.test"), await withHost(`${url}/api/sessions`, "localhost")], [403, 200]);

  await caller(url)("POST /api/v1/leases", { kind: "run", session: "squatter", browser: "later" });
  await box.refuses(1, /no token/, "up", "--browser", "later", "--keep");

  const [whole, agent] = [await dial("session=s1"), await dial("session=s1&agent=a")];
  await desktop.browse(site.url("person", "person"), "s1");
  const tab = await until("the tab joins", async () => (await whole.targets()).find((it) => it.title === "person"));
  assert.equal(await whole.evaluate(await whole.attach(tab.targetId), "document.title"), "person");
  assert.equal((await agent.targets()).length, 1);
  await desktop.focus("person");
  await desktop.xdotool("key", "ctrl+l");
  await desktop.xdotool("type", "chrome://settings\n");
  await until("the tab is the person's again", async () => (await whole.targets()).length === 1);
  assert.deepEqual((await caller(url)("GET /api/sessions")).body.map(({ name }) => name), ["s1"]);
});

test("schemathesis finds no server error, and the replies fit the description", async (t) => {
  const box = sandbox(t, { max_browsers: 2, max_leases: 8 });
  const { url, admin } = await serve(box);
  await box.up("resident");
  const checks = "not_a_server_error,response_schema_conformance,content_type_conformance";
  // With `wait`, this route rightly gives no reply until a person has answered.
  const notWaiting = ["--exclude-name", "GET /api/v1/leases/{id}/answer"];
  const report = await box.output("schemathesis", ["run", `${url}/api/openapi.json`, "-H", `Authorization: Bearer ${admin}`, "--checks", checks,
    "--max-examples", "12", "--seed", "7", "--phases", "examples,fuzzing", "--request-timeout", "40", "--no-color", ...notWaiting]);
  assert.match(report, /Tested: 3\d/);
});

test("a token made on a daemon that will exit comes with a word on the service", async (t) => {
  const box = sandbox(t);
  assert.match((await box.tabmux(["token", "create", "first"])).stderr, /tabmux setup service/);

  const served = sandbox(t);
  served.spawn(served.bin, ["serve"]);
  await until("it serves", async () => (await served.json("status")).running);
  assert.doesNotMatch((await served.tabmux(["token", "create", "first"])).stderr, /setup service/);
});

test("a new token is printed even if the config has broken since the daemon started", async (t) => {
  const box = sandbox(t);
  await box.ok("token", "create", "first");
  fs.appendFileSync(path.join(box.home, "config.toml"), "not toml\n");
  assert.match(await box.ok("token", "create", "second"), /[0-9a-f]{32}/);
  box.configure(box.config);
});
