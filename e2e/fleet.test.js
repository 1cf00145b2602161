// The Helm chart, and its balancer in front of three real daemons. No pod is run.
// Needs: cluster openssl root
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import path from "node:path";
import { test } from "node:test";
import { caller, serve } from "./support/api.js";
import { Cdp } from "./support/cdp.js";
import { REPO, sandbox, until } from "./support/sandbox.js";

const CHART = [path.join(REPO, "deploy/helm/tabmux"), "--set", "image=tabmux,tokenSecret=token"];
const TOKEN = "a-token-for-the-whole-fleet";

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function balancerConfig(box, ...values) {
  const yaml = await box.output("helm", ["template", "fleet", ...CHART, ...values.flatMap((value) => ["--set", value])]);
  return box.file("haproxy.cfg", JSON.parse(/haproxy.cfg: (.*)/.exec(yaml)[1]));
}

test("a name stays with its host, leases spread, and a lost host's browser is nowhere else", async (t) => {
  const box = sandbox(t);
  const hosts = await Promise.all([0, 1, 2].map(async (index) => {
    const own = sandbox(t, { admin_token_file: box.file("token", `${TOKEN}\n`), drain_seconds: 60 });
    const start = () => serve(own, "--node", `fleet-${index}`, "--shutdown-kills-browsers");
    return { box: own, start, ...(await start()) };
  }));
  const front = `127.0.0.1:${await freePort()}`;
  box.spawn("haproxy", ["-db", "-f", await balancerConfig(box, `haproxy.bind=${front}`, `haproxy.addresses={${hosts.map(({ url }) => url.slice(7))}}`)]);
  const api = caller(`http://${front}`, TOKEN);
  await until("HAProxy listens", () => api("GET /api/health").catch(() => {}));
  const nodeIn = (url) => Number(new RegExp(`//${front}/n/fleet-(\\d)/`).exec(url)[1]);
  const dial = (name) => Cdp.connect(box, `ws://${front}/cdp?token=${TOKEN}&session=${name}`);

  const spread = [];
  for (const session of ["a", "b", "c"]) {
    const { cdp_ws, id } = (await api("POST /api/v1/leases", { session, browser: null })).body;
    const cdp = await Cdp.connect(box, cdp_ws);
    void cdp.attempt("Tabmux.ask", { message: "Help" });
    const { link } = await cdp.event("Tabmux.asked");
    assert.equal((await caller(link.split("/#")[0], link.split("=")[1])("GET /api/v1/browsers")).body.browsers[0].leases[0].id, id);
    spread[nodeIn(cdp_ws)] = cdp;
  }
  assert.equal(spread.filter(Boolean).length, 3);

  const home = nodeIn((await api("POST /api/sessions", { name: "Shop" })).body.dial_url);
  const shop = await dial("shop");
  await shop.send("Storage.setCookies", { cookies: [{ name: "login", value: "ada", domain: "shop.test", expires: 4e9 }] });
  for (const name of ["shop", "SHOP", "%73hop"]) assert.equal((await api(`GET /api/sessions/${name}`)).body.connections, 1);
  assert.equal(nodeIn((await api("POST /api/v1/leases", { session: "s", browser: "shop" })).body.cdp_ws), home);

  hosts[home].daemon.kill();
  await until("it drains", async () => (await fetch(`${hosts[home].url}/healthz`)).status === 503);
  assert.equal((await shop.targets()).length, 1);
  for (const client of [shop, spread[home]]) client.socket.close();
  await hosts[home].daemon.done;
  for (let attempt = 0; attempt < 3; attempt++) await assert.rejects(dial("shop"), /503/);
  const fresh = await until("a lease is given", async () => (await api("POST /api/v1/leases", { session: "d" })).body.cdp_ws);
  assert.notEqual(nodeIn(fresh), home);
  await until("the balancer has noticed", async () => (await Promise.all([1, 2, 3, 4, 5, 6].map(() => api("GET /api/health")))).every(({ status }) => status === 200));
  assert.match((await api("POST /api/sessions", { name: "shop" })).body.error, /host for this request is down/);
  await hosts[home].start();
  assert.equal((await (await dial("shop")).send("Storage.getCookies")).cookies[0].value, "ada");
});

test("the chart passes Helm's lint and a real API server's dry run", async (t) => {
  const box = sandbox(t);
  await box.output("helm", ["lint", "--strict", ...CHART, "--set", "podMonitor=true"]);
  await box.output("haproxy", ["-c", "-f", await balancerConfig(box)]);
  const [client, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  box.spawn("etcd", ["--data-dir=etcd", `--listen-client-urls=${client}`, `--advertise-client-urls=${client}`, `--listen-peer-urls=${peer}`]);
  await box.output("openssl", ["genrsa", "-out", "key", "2048"]);
  const port = await freePort();
  box.spawn("kube-apiserver", [`--etcd-servers=${client}`, `--secure-port=${port}`, "--bind-address=127.0.0.1", "--advertise-address=10.9.0.1", "--cert-dir=.",
    "--endpoint-reconciler-type=none", "--service-account-issuer=https://cluster.test", "--service-account-key-file=key", "--service-account-signing-key-file=key",
    "--service-cluster-ip-range=10.9.1.0/24", `--token-auth-file=${box.file("tokens", `${TOKEN},admin,1,system:masters`)}`]);
  const kubectl = (...args) => box.output("kubectl", [`--server=https://127.0.0.1:${port}`, "--insecure-skip-tls-verify", `--token=${TOKEN}`, ...args]);
  await until("the API server answers", () => kubectl("get", "namespace", "default").catch(() => new Promise((done) => setTimeout(done, 1000))), 120_000);
  const render = async (values) => box.file("all.yaml", await box.output("helm", ["template", "fleet", ...CHART, ...values]));
  const dryRun = async (...values) => kubectl("apply", "--dry-run=server", "-f", await render(values));
  assert.equal((await dryRun()).match(/server dry run/g).length, 7);
  await assert.rejects(dryRun("--set", "haproxy.replicas=-1"), /replicas/);

  await kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=baseline");
  const underBaseline = async (...values) => kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", await render(values));
  await assert.rejects(underBaseline(), /seccompProfile/);
  await underBaseline("--set", "seccompProfile=null");
});
