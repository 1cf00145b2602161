// `tabmux run`

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { Cdp } from "./support/cdp.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";
import { listen } from "./support/web.js";

test("stdio, arguments and the exit code pass through untouched", async (t) => {
  const box = sandbox(t);
  const child = box.spawn(TABMUX, ["run", "--", "sh", "-c", `cat; printf '%s|' "$@" >&2; exit 42`, "sh", "a  b", "$HOME", "--json"]);
  child.stdin.end("in\0put");
  assert.deepEqual(await child.done, { code: 42, signal: null, stdout: "in\0put", stderr: "a  b|$HOME|--json|" });
  assert.deepEqual(await box.leases(), []);

  const missing = await box.tabmux(["run", "--", "no-such-command"]);
  assert.equal(missing.code, 127);
  assert.match(missing.stderr, /cannot run no-such-command.*\n.*PATH/);
});

test("a signal reaches the command, and its death by one is ours", async (t) => {
  const box = sandbox(t);
  const script = `process.on("SIGUSR2", () => process.exit(7)); console.log("ready"); setInterval(() => {}, 1000)`;
  for (const [signal, expected] of [["SIGUSR2", { code: 7 }], ["SIGTERM", { signal: "SIGTERM" }], ["SIGKILL", { signal: "SIGKILL" }]]) {
    const child = box.spawn(TABMUX, ["run", "--", process.execPath, "-e", script]);
    await once(child.stdout, "data");
    child.kill(signal);
    assert.partialDeepStrictEqual(await child.done, expected);
    assert.deepEqual(await box.leases(), []);
  }
});

test("each run has a fresh lease, and Chrome starts only when a command connects", async (t) => {
  const box = sandbox(t, { linger_seconds: 0 });
  const start = async () => {
    const script = `echo "$1" "$TABMUX_CDP" "$PLAYWRIGHT_MCP_CDP_ENDPOINT" "$AGENT_BROWSER_CDP" "$BU_CDP_WS"; read line`;
    const child = box.spawn(TABMUX, ["run", "--session", "s", "--", "sh", "-c", script, "sh", "{cdp}"]);
    const urls = String(await once(child.stdout, "data")).trim().split(" ");
    assert.deepEqual(urls, Array(5).fill(urls[0]));
    return { child, url: urls[0] };
  };
  const [one, two] = [await start(), await start()];
  assert.notEqual(one.url, two.url);
  assert.deepEqual(box.leftovers(), []);

  const clients = await Promise.all([one, two].map(({ url }) => Cdp.connect(box, url)));
  assert.equal(box.chromes().length, 1);
  assert.match(await box.output(TABMUX, ["down"], { TABMUX_SESSION: "s" }), /Left 2 leases/);

  one.child.stdin.end();
  await clients[0].closed;
  assert.equal((await clients[1].targets()).length, 1);
  two.child.stdin.end();
  await until("nothing is left", () => box.leftovers().length === 0);
});

test("a run that has not connected yet fixes neither the config nor the environment of its browser", async (t) => {
  const box = sandbox(t, { chrome: "/bin/false" });
  const waiting = box.spawn(TABMUX, ["run", "--", "sh", "-c", "echo {port}; read line"], { TZ: "Asia/Tokyo" });
  const port = Number(await once(waiting.stdout, "data"));
  assert.equal((await box.tabmux(["up"], { TZ: "Europe/Paris" })).code, 3);
  assert.equal((await box.tabmux(["up"], { TZ: "UTC" })).code, 3);

  box.configure({});
  const cdp = await Cdp.connect(box, `ws://127.0.0.1:${port}/devtools/browser`);
  assert.equal(await cdp.evaluate((await cdp.open("about:blank")).session, "new Date().getTimezoneOffset()"), 0);
});

test("a proxy variable does not carry the lease's secret away", async (t) => {
  const box = sandbox(t);
  const proxied = [];
  const port = await listen(box, http.createServer((request, response) => response.writeHead(502).end(String(proxied.push(request.url)))));
  const env = { HTTP_PROXY: `http://127.0.0.1:${port}`, NO_PROXY: "intranet.test", NODE_USE_ENV_PROXY: "1" };
  const script = `fetch(process.env.BU_CDP_URL + "/json/version").then(({ status }) => console.log(status, process.env.no_proxy))`;
  assert.equal(await box.output(TABMUX, ["run", "--", process.execPath, "-e", script], env), "200 intranet.test,127.0.0.1\n");
  assert.deepEqual(proxied.filter((url) => url.includes("/l/")), []);
  assert.match((await box.tabmux(["up"], env)).stderr, /NO_PROXY=intranet.test,127.0.0.1/);
});
