// An agent in a container, with the desktop's Chrome.
// Needs: namespaces ssh root
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { test } from "node:test";
import { personsBrowser } from "./support/dashboard.js";
import { container } from "./support/machines.js";
import { McpHost, PLAYWRIGHT_MCP } from "./support/mcp.js";
import { TABMUX, sandbox, until } from "./support/sandbox.js";

/** The far side's dev server. It takes an upload, and offers it back as a download. */
function devServer(name) {
  const { WebSocketServer } = require("ws");
  require("fs").writeFileSync("upload.bin", require("crypto").randomBytes(3e6));
  let taken;
  const server = require("http").createServer(async (request, response) => {
    if (request.method === "PUT") taken = await require("stream/consumers").buffer(request);
    if (request.url === "/back") return response.writeHead(200, { "content-disposition": "attachment; filename=back.bin" }).end(taken);
    response.writeHead(200, { "content-type": "text/html" }).end(`<a href=/back>Back</a><p></p>
      <input type=file onchange="fetch('/', { method: 'PUT', body: files[0] }).then(() => document.body.append('Taken ' + files[0].name))">
      <script>new WebSocket("ws://localhost:3000").onmessage = ({ data }) => (document.querySelector("p").textContent = data + " at " + origin)</script>`);
  });
  new WebSocketServer({ server }).on("connection", (socket) => socket.send(name));
  server.listen(3000, "127.0.0.1", () => console.log("ready"));
}

async function linked(box, name, command = (far) => [...far.words, "tabmux", "link", "stdio"], flags = []) {
  const far = await container(box);
  const server = far.spawn("node", "-e", `(${devServer})("${name}")`);
  assert.equal(String(await Promise.race([once(server.stdout, "data"), server.done.then(({ stderr }) => stderr)])), "ready\n");
  const link = box.spawn(TABMUX, ["link", "exec", "--name", name, ...flags, "--", ...(await command(far))]);
  await until("the link is up", async () => link.exitCode !== null || (await far.json("status")).link);
  if (link.exitCode !== null) throw new Error((await link.done).stderr);
  return { far, link };
}

async function withPlaywright(url) {
  const browser = await require("playwright-core").chromium.connectOverCDP(url);
  const [page] = browser.contexts()[0].pages();
  await page.goto("http://localhost:3000/");
  await page.setInputFiles("input", "upload.bin");
  await page.getByText("Taken upload.bin").waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("a")]);
  await download.saveAs("saved.bin");
  return page.getByText(" at ").textContent();
}

async function assertSame(far, ...files) {
  const hashes = (await far.output("sha256sum", ...files)).match(/^\w+/gm);
  assert.deepEqual(hashes, files.map(() => hashes[0]));
}

test("two containers each have their own localhost, files and leases", async (t) => {
  const box = sandbox(t, { link_grace_seconds: 6 });
  const [{ far, link }, { far: other }] = [await linked(box, "one"), await linked(box, "two")];
  await box.up("agent");
  await assert.rejects(far.output("ls", box.dir), /No such file/);
  const up = (side, ...flags) => side.json("up", "--session", "agent", ...flags);
  const lease = await up(far, "--expose", "3000", "--port");

  await t.test("Playwright and agent-browser load, upload and download", async () => {
    assert.equal(await far.run(withPlaywright, [lease.cdp_http]), "one at http://localhost:3000");
    await assertSame(far, "upload.bin", "saved.bin");
    const { cdp_ws } = await up(other, "--expose", "http://localhost:3000/");
    const browse = (...args) => other.output("agent-browser", "--cdp", cdp_ws, ...args);
    box.defer(() => other.output("agent-browser", "close"));
    await browse("open", "http://localhost:3000/");
    await browse("wait", "--text", "two at http://localhost:3000");
    const secret = box.file("desktop-only.txt", "hush");
    for (const missing of ["/srv/home/none", secret]) await assert.rejects(browse("upload", "input", missing));
    await browse("upload", "input", "/srv/home/upload.bin");
    await browse("wait", "--text", "Taken upload.bin");
    await browse("download", "a", "/srv/home/saved.bin");
    await assertSame(other, "upload.bin", "saved.bin");
  });

  await t.test("a path means the far side's file, or is an error", async () => {
    const errors = await far.run(async (url, paths) => {
      const [page] = await (await require("puppeteer-core").connect({ browserWSEndpoint: url })).pages();
      const input = await page.$("input");
      return Promise.all([...paths.map((it) => input.uploadFile(it)), page.goto("file:///etc/hostname")].map((call) => call.then(() => "", String)));
    }, [lease.cdp_ws, ["/srv/home/none", path.join(box.dir, "desktop-only.txt")]]);
    assert.deepEqual(errors.map((error) => /No such file|file: addresses/.test(error)), [true, true, true]);
  });

  await t.test("an ask is answered on the desktop, and the far side has its own history", async () => {
    const asking = far.spawn("tabmux", "ask", "Is this right?", "--session", "agent", "--json");
    const view = await (await personsBrowser(box))((await box.json("dashboard")).url);
    await view.button("Help").click();
    await view.isAt("localhost:3000");
    await view.page.getByLabel("A note").fill("yes");
    await view.button("Done").click();
    assert.deepEqual(JSON.parse((await asking.done).stdout), { outcome: "done", note: "yes" });
    await view.page.context().browser().close();
    const history = await far.output("tabmux", "history");
    assert.match(history, /link:one[^]*gave the file upload.bin[^]*downloaded back.bin[^]*asked: Is this right/);
    assert.doesNotMatch(history, /link:two/);
  });

  await t.test("only its own leases, and only what is granted", async () => {
    assert.deepEqual((await far.json("list")).browsers.flatMap((it) => it.leases).map((it) => [it.principal, it.jar]), [["link:one", "private"]]);
    for (const flags of [["--browser", "work"], ["--browser", "mine"], ["--sites", "example.com"]]) await assert.rejects(up(far, ...flags), /not granted/);
    await assert.rejects(far.output("tabmux", "stop"), /own machine/);
    await other.output("sh", "-c", `echo '{"session_id":"agent"}' | tabmux hook session-end`);
    await until("the hook has ended one", async () => (await box.leases()).length === 2);
    assert.deepEqual(fs.globSync(`${box.home}/running/*/downloads/uploads-*/*/*`), []);
  });

  await t.test("the stand-in takes harmless flags, and its lease ends with its owner", async () => {
    const launch = async (args) => {
      const browser = await require("playwright-core").chromium.launch({ args });
      const page = await browser.newPage();
      await page.goto("http://localhost:3000/");
      return page.getByText(" at ").textContent();
    };
    const run = ["tabmux", "run", "--expose", "3000", "--"];
    assert.equal(await far.run(launch, [["--lang=de"]], run), "one at http://localhost:3000");
    await assert.rejects(far.run(launch, [["--renderer-cmd-prefix=touch"]], run), /--renderer-cmd-prefix may not be given/);
    const puppeteer = "require('puppeteer-core').launch({ executablePath: process.env.CHROME_PATH, args: ['--no-sandbox'], dumpio: true }).then((it) => it.close())";
    assert.match((await far.spawn(...run, "node", "-e", puppeteer).done).stderr, /--no-sandbox is dropped/);
    await until("their leases have ended", async () => (await box.leases()).length === 2);
  });

  await t.test("leases survive a short break, and end after a long one", async () => {
    const title = (port) => fetch(`http://127.0.0.1:${port}/json/list`).then((it) => it.json()).then(([tab]) => tab.url);
    process.kill((await box.json("status")).pid, "SIGKILL");
    await until("the link is back", async () => (await far.json("status").catch(() => ({}))).link);
    assert.equal((await up(far)).cdp_ws, lease.cdp_ws);
    assert.equal(await far.run(title, [lease.port]), "http://localhost:3000/");
    assert.equal(await far.run(withPlaywright, [lease.cdp_ws]), "one at http://localhost:3000");
    link.kill();
    await until("its lease has ended", async () => (await box.events()).some(({ reason }) => reason === "link-gone"));
    assert.equal((await box.leases()).length, 1);
  });
});

test("a link over a real sshd", async (t) => {
  const box = sandbox(t);
  const { far, link } = await linked(box, "ssh", async (side) => {
    await box.output("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", "key"]);
    const key = fs.readFileSync(path.join(box.dir, "key.pub"), "utf8");
    const start = side.words.slice(side.words.indexOf("env")).join(" ");
    await side.asRoot.output("sh", "-ec", `mount -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /srv/host; echo '${key}' > /srv/keys
      sed '/^nobody:/c nobody:x:65534:65534::/srv/home:/bin/sh' /etc/passwd > /srv/passwd; mount --bind /srv/passwd /etc/passwd`);
    const sshd = "/usr/sbin/sshd -i -f /dev/null -h /srv/host -o AuthorizedKeysFile=/srv/keys -o StrictModes=no";
    const options = [`ProxyCommand=${side.asRoot.words.join(" ")} ${sshd}`, "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "IdentitiesOnly=yes"];
    return ["ssh", "-F", "/dev/null", "-i", "key", ...options.flatMap((it) => ["-o", it]), "nobody@far", `echo Welcome; exec ${start} tabmux link stdio`];
  });
  assert.equal(await far.run(withPlaywright, [(await far.json("up", "--expose", "3000")).cdp_ws]), "ssh at http://localhost:3000");
  await assertSame(far, "upload.bin", "saved.bin");
  await box.refuses(1, /no tabmux answered[^]*docker exec -i/, "link", "exec", "--", "true");
  link.kill();
  await link.done;
  box.spawn(TABMUX, ["link", "exec", "--name", "ssh", "--only", "a.test", "--", ...far.words, "tabmux", "link", "stdio"]);
  await until("a narrower link has ended the lease", async () => (await box.events()).some(({ reason }) => reason === "link-changed"));
  await box.refuses(1, /protocol 99/, "link", "exec", "--", "echo", 'tabmux-link {"protocol":99}');
});

test("the devcontainer Feature installs the binary beside it", async (t) => {
  const far = await container(sandbox(t));
  const install = (before) => far.asRoot.output("sh", "-ec", `${before}; CONNECT=http://127.0.0.1:9 /tmp/tabmux/install.sh`);
  await assert.rejects(install("mount -t tmpfs tmpfs /usr/local; cp -r /srv/repo/deploy/devcontainer/tabmux /tmp"), /no tabmux to install/);
  assert.match(await install("cp /srv/bin/tabmux /tmp/tabmux"), /^tabmux \d/);
  await assert.rejects(far.output("/usr/local/share/tabmux/start.sh"), /TABMUX_TOKEN/);
});

test("in a container, MCP tabs have its localhost, and a helper process ends with its lease", async (t) => {
  const box = sandbox(t);
  const { far } = await linked(box, "box");
  const host = await McpHost.start(box, [...far.words, "tabmux", "mcp", "--", ...PLAYWRIGHT_MCP]);
  for (const call of [host.thread("a"), host.thread("b")]) {
    await call("browser_navigate", { url: "http://localhost:3000" });
    await call("browser_wait_for", { text: "box at http://localhost:3000" });
    assert.match(await call("tabmux_status"), /localhost is this side's/);
  }
  assert.deepEqual((await box.leases()).map(({ principal }) => principal), ["link:box", "link:box"]);
  await assert.rejects(host.thread("a")("tabmux_login", { sites: ["localhost"] }), /not granted/);
  await host.client.close();
  await until("its leases end", async () => (await box.leases()).length === 0);

  const browse = (...args) => far.output("tabmux", "run", "--session", "s", "--expose", "3000", "--", "agent-browser", ...args);
  await browse("open", "http://localhost:3000");
  assert.match(await browse("get", "url"), /localhost:3000/);
  const helper = (await far.output("sh", "-c", "cat mux/helpers/*/*.pid")).trim();
  await far.output("tabmux", "down", "s");
  assert.equal(await far.output("sh", "-c", `ls mux/helpers; cat /proc/${helper}/cmdline 2>/dev/null; true`), "");
});

test("Claude's socket is mirrored, one request at a time", async (t) => {
  const box = sandbox(t);
  const folder = box.folder("claude-mcp-browser-bridge-ada");
  const dbr = box.file("dbr.toml", `control_port = 1\r\n[socket_forwarding]\r\nwatch_paths = ["${box.dir}/claude-mcp-browser-bridge-*/*.sock"]\r\n`);
  assert.match(await box.ok("config", "import", dbr), /watch_paths[^]*control_port/);
  // Like the real one, it answers late, and to every client.
  const connections = { "11.sock": 0, "22.sock": 0, unwatched: 0 };
  const nativeHost = async (name) => {
    const clients = new Set();
    const server = net.createServer((client) => {
      connections[name] += 1;
      clients.add(client.on("error", () => {}).on("close", () => clients.delete(client)));
      client.on("data", (frame) => setTimeout(() => {
        const reply = Buffer.from(JSON.stringify({ result: `${name} ${JSON.parse(frame.subarray(4)).params}` }));
        for (const any of clients) any.write(Buffer.concat([new Uint8Array(new Uint32Array([reply.length]).buffer), reply]));
      }, 20));
    });
    await once(server.listen(path.join(folder, name)), "listening");
    const close = () => {
      server.close();
      for (const client of clients) client.destroy();
    };
    box.defer(close);
    return { close };
  };
  const ask = (socket) => Promise.all(["a", "b"].map(async (who) => {
    const [client, replies] = [require("net").connect(socket), []];
    for (const index of [1, 2, 3]) {
      const request = Buffer.from(JSON.stringify({ method: "execute_tool", params: who + index }));
      client.write(Buffer.concat([new Uint8Array(new Uint32Array([request.length]).buffer), request]));
      replies.push(JSON.parse((await require("events").once(client, "data"))[0].subarray(4)).result);
    }
    return replies;
  }));
  let host = await nativeHost("11.sock");
  await nativeHost("unwatched");
  fs.symlinkSync("unwatched", path.join(folder, "0.sock"));
  await box.output("node", ["-e", `require("net").createServer().listen("${folder}/9.sock", () => process.kill(process.pid, "SIGKILL"))`]).catch(() => {});
  const { far } = await linked(box, "box");
  const mirrors = `${box.dir}/claude-mcp-browser-bridge-nobody`;
  for (const name of ["11.sock", "22.sock"]) {
    await until("the mirror follows", async () => (await far.output("ls", mirrors).catch(() => "")) === `${name}\n`);
    assert.equal(await far.output("stat", "-c", "%a %U", mirrors, `${mirrors}/${name}`), "700 nobody\n600 nobody\n");
    assert.deepEqual(await far.run(ask, [`${mirrors}/${name}`]), ["a", "b"].map((who) => [1, 2, 3].map((index) => `${name} ${who}${index}`)));
    assert.ok((await box.ok("link", "list")).includes(`${folder}/${name} -> ${mirrors}/${name}`));
    if (name === "22.sock") break;
    host.close();
    host = await nativeHost("22.sock");
  }
  assert.deepEqual(connections, { "11.sock": 1, "22.sock": 1, unwatched: 0 });

  await far.output("sh", "-c", `printf '{"a": 1.0,\\r\\n"cachedGrowthBookFeatures": {"tengu_copper_bridge": true}}' > .claude.json; chmod 640 .claude.json`);
  assert.match(await far.output("tabmux", "doctor"), /ok +link[^]*ok +socket[^]*note +tengu_copper_bridge: true/);
  const after = await far.output("tabmux", "claude-chrome", "--", "sh", "-c", "cat .claude.json; stat -c %a .claude.json");
  assert.equal(after, '{"a": 1.0,\r\n"cachedGrowthBookFeatures": {"tengu_copper_bridge": false}}640\n');
  await assert.rejects(far.output("sh", "-c", "echo '{' > .claude.json; tabmux claude-chrome true"), /left as it is/);

  // The far side makes a missing folder again, and may get there first.
  await far.asRoot.output("sh", "-c", `until rm -rf ${mirrors} && mkdir -m 777 ${mirrors}; do :; done`);
  await until("another's folder is refused", async () => (await box.ok("link", "list")).includes("someone else's"));
  await assert.rejects(far.output("tabmux", "doctor"), /fail +socket/);
});
