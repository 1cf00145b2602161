// `--proxy`, and the proxies that Chrome's flags and variables name.
// Needs: openssl

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { Cdp } from "./support/cdp.js";
import { httpProxy, socksProxy } from "./support/proxies.js";
import { REPO, sandbox } from "./support/sandbox.js";
import { Web, certificate } from "./support/web.js";

const ME = { user: "me", password: "hush@/#" };
const TYPED = `me:${ME.password}@`;

async function setUp(t) {
  const box = sandbox(t);
  return { box, web: await Web.start(box) };
}

/** Gives, for each address, whether a page of the lease gets an answer from it. */
async function reaches(box, lease, ...urls) {
  const cdp = await Cdp.connect(box, lease.cdp_ws);
  const { session } = await cdp.open("about:blank");
  const outcomes = [];
  for (const url of urls) {
    const { result } = await cdp.attempt("Page.navigate", { url }, session);
    outcomes.push(Boolean(result) && !result.errorText);
  }
  return outcomes;
}

const ours = (proxy) => [...new Set(proxy.served.splice(0).filter((host) => /\.test:|^socks4|^localhost/.test(host)))];

test("--proxy", async (t) => {
  const { box, web } = await setUp(t);
  const proxies = {
    http: await httpProxy(box, web, ME),
    https: await httpProxy(box, web, ME, await certificate(box)),
    socks5: await socksProxy(box, web, ME),
  };
  const urls = ["http://shop.test/", "https://shop.test/", "https://bank.test/"];

  await t.test("leads through HTTP, HTTPS and SOCKS5 with a password, with or without a fence", async () => {
    for (const [scheme, proxy] of Object.entries(proxies)) {
      const flag = `--proxy=${scheme}://${TYPED}${proxy.address}`;
      assert.deepEqual(await reaches(box, await box.up(`${scheme}-fenced`, flag, "--only", "shop.test"), ...urls), [true, true, false]);
      assert.deepEqual(ours(proxy).toSorted(), ["shop.test:443", "shop.test:80"]);
      assert.deepEqual(await reaches(box, await box.up(scheme, flag), "http://a.test/", "https://b.test/"), [true, true]);
      assert.partialDeepStrictEqual(ours(proxy), ["a.test:80", "b.test:443"]);
    }
    const own = await box.up("own", "--own", `--proxy=${TYPED}${proxies.http.address}`);
    assert.deepEqual(await reaches(box, own, "https://own.test/", `file://${box.file("page.html", "")}`), [true, true]);
    assert.ok(proxies.http.served.includes("own.test:443"));
  });

  await t.test("never goes direct when the proxy fails, and says why", async () => {
    for (const [name, address] of [["wrong", `me:hush@${proxies.http.address}`], ["dead", "127.0.0.1:1"]]) {
      assert.deepEqual(await reaches(box, await box.up(name, "--proxy", address), "http://far.test/", "https://far.test/"), [false, false]);
    }
    assert.deepEqual(web.hits.filter(({ host }) => host === "far.test"), []);
    assert.match(await box.ok("events"), /proxy-fail.*does not accept the user and password[^]*proxy-fail.*refused/);
  });

  await t.test("is not passed by for a client's own, which is refused", async () => {
    const browser = await chromium.connectOverCDP((await box.up("http")).cdp_ws);
    await assert.rejects(browser.newContext({ proxy: { server: "http://127.0.0.1:2" } }), /--proxy URL/);
    await browser.newContext({ proxy: { server: `http://${proxies.http.address}` } });
    await browser.close();
  });

  await t.test("holds after a restart of the daemon, and its password is never shown", async () => {
    await box.ok("stop", "--keep-browsers");
    assert.deepEqual(await reaches(box, await box.up("socks5"), "https://again.test/"), [true]);
    assert.ok(proxies.socks5.served.includes("again.test:443"));
    const commands = [
      ["up", "--session", "http"], ["up", "--session", "http", "--proxy", "me:hush@other.test:1"], ["up", "--proxy", "ftp://me:hush@p.test"],
      ["up", "--proxy", "p.test:1:me:hush"], ["list", "--json"], ["events", "--json"], ["report"],
    ];
    let shown = fs.readFileSync(path.join(box.home, "daemon.log"), "utf8") + JSON.stringify(box.processes());
    for (const command of commands) shown += JSON.stringify(await box.tabmux(command));
    assert.match(shown, /go through the proxy http:\/\/127.0.0.1.*already has a lease .* with --proxy.*scheme is not.*does not have the form/);
    assert.doesNotMatch(shown, /hush/);
  });
});

test("an HTTPS proxy's certificate is checked", async (t) => {
  const { box, web } = await setUp(t);
  const proxy = await httpProxy(box, web, undefined, await certificate(box));
  box.configure({ chrome_args: web.flags.slice(0, -1) });
  assert.deepEqual(await reaches(box, await box.up("agent", `--proxy=https://${proxy.address}`), "http://shop.test/"), [false]);
  assert.match(await box.ok("events"), /proxy-fail.*certificate/);
});

test("under a fence, each of Chrome's spellings of a proxy is followed or refused", async (t) => {
  const { box, web } = await setUp(t);
  const proxy = await socksProxy(box, web);
  const cases = [
    [[`--proxy-server=127.0.0.1:1,socks://${proxy.address}`], {}, "shop.test:443"],
    [[`--proxy-server=socks=${proxy.address}`], {}, `socks4:${web.securePort}`],
    [[], { all_proxy: `socks://${proxy.address}` }, "shop.test:443"],
  ];
  // SOCKS4 is given the address that the resolver rules lead to.
  for (const [index, [flags, env, expected]] of cases.entries()) {
    box.configure({ chrome_args: [...web.flags, ...flags] });
    const lease = JSON.parse(await box.output(box.bin, ["up", "--json", "--browser", `b${index}`, "--only", "shop.test"], env));
    await reaches(box, lease, "https://shop.test/");
    assert.ok(ours(proxy).includes(expected), expected);
    await box.ok("down", "--all");
  }
  box.configure({ chrome_args: [...web.flags, "--proxy-server=quic://p.test"] });
  await box.refuses(1, /scheme is not.*\n.*--proxy URL/, "up", "--only", "shop.test");

  box.configure({ chrome_args: web.flags });
  Object.assign(box.env, { XDG_CURRENT_DESKTOP: "ubuntu:GNOME", PATH: `${box.folder("bin")}:${box.env.PATH}` });
  box.file("bin/gsettings", "#!/bin/sh\necho \"'manual'\"");
  await box.refuses(1, /desktop's network settings name a proxy/, "up", "--only", "shop.test");
  assert.deepEqual(await reaches(box, await box.up("direct", "--only", "shop.test", "--proxy", "direct"), "https://shop.test/"), [true]);
});

test("a password works from a script's own launch under a fence, and from a variable with no fence", async (t) => {
  const { box, web } = await setUp(t);
  const proxy = await httpProxy(box, web, ME);
  const script = box.file(
    "script.mjs",
    `import { chromium } from "${REPO}/node_modules/playwright-core/index.mjs";
    const browser = await chromium.launch({ proxy: { server: "${proxy.address}", username: "me", password: "${ME.password}" } });
    for (const url of ["http://shop.test/", "https://shop.test/"]) {
      const page = await browser.newPage();
      await page.goto(url);
      console.log(await page.title());
    }
    await browser.close();`,
  );
  assert.equal(await box.ok("run", "--only", "shop.test", "--", "node", script), "shop.test\nshop.test\n");
  assert.deepEqual(ours(proxy).toSorted(), ["shop.test:443", "shop.test:80"]);

  const address = `http://me:${encodeURIComponent(ME.password)}@${proxy.address}`;
  const lease = JSON.parse(await box.output(box.bin, ["up", "--json"], { http_proxy: address, HTTPS_PROXY: address }));
  assert.deepEqual(await reaches(box, lease, "http://a.test/"), [true]);
  await box.ok("stop", "--keep-browsers");
  await box.ok("list");
  assert.deepEqual(await reaches(box, lease, "https://b.test/"), [true]);
  assert.partialDeepStrictEqual(ours(proxy), ["a.test:80", "b.test:443"]);
});
