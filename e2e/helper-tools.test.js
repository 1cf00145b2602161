// Tools that are short commands in front of a helper process, under `tabmux run`.
// Needs: browser-use

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { AccountsSite } from "./support/accounts-site.js";
import { REPO, TABMUX, sandbox, until } from "./support/sandbox.js";

const BROWSER_USE = path.join(REPO, "target/browser-use/bin/browser-use");

/** Each tool's commands, as a shell's line. Every agent gives its helper the same name. */
const TOOLS = {
  "agent-browser": {
    open: (url) => `tabmux run -- agent-browser --session same open '${url}'`,
    title: "tabmux run -- agent-browser --session same get title",
  },
  "playwright-cli": {
    open: (url) => `tabmux run -- playwright-core cli -s=same open '${url}'`,
    title: "tabmux run -- playwright-core cli -s=same eval document.title",
  },
  "browser-use": {
    open: (url) => `echo 'new_tab("${url}"); wait_for_load()' | BU_NAME=same tabmux run -- ${BROWSER_USE}`,
    title: `echo 'print(page_info())' | BU_NAME=same tabmux run -- ${BROWSER_USE}`,
  },
};

async function setUp(t) {
  const box = sandbox(t, { linger_seconds: 0 }, { ANONYMIZED_TELEMETRY: "false" });
  fs.symlinkSync(TABMUX, path.join(box.folder("bin"), "tabmux"));
  box.env.PATH = `${box.folder("bin")}:${box.env.PATH}`;
  const shell = (session, line) => box.output("sh", ["-c", line], { TABMUX_SESSION: session });
  const others = () => box.descendants().filter(({ command }) => !/serve --on-demand|chrom/.test(command));
  return { box, shell, others, site: await AccountsSite.start(box) };
}

for (const [name, tool] of Object.entries(TOOLS)) {
  test(`${name} keeps each agent's page from one run to the next, and leaves nothing after down`, async (t) => {
    const { box, shell, others, site } = await setUp(t);
    for (const agent of ["ada", "bob"]) await shell(agent, tool.open(site.signIn(agent)));
    for (const agent of ["ada", "bob"]) assert.match(await shell(agent, tool.title), new RegExp(`Signed in as ${agent}`));
    assert.equal(others().length, 2);

    await shell("ada", "tabmux down");
    assert.equal(others().length, 1);
    assert.match(await shell("bob", tool.title), /Signed in as bob/);
    await shell("bob", "tabmux down");
    assert.deepEqual([...others(), ...box.leftovers(), ...fs.readdirSync(path.join(box.home, "helpers"))], []);
  });
}

test("a script's helper ends with its run, and what else it has started stays", async (t) => {
  const { box, shell, others, site } = await setUp(t);
  const script = box.file("script", `#!/bin/sh\nagent-browser open ${site.origin}\nsleep 600 >/dev/null 2>&1 &\n`);
  assert.match(await shell("ada", `tabmux run -- ${script}`), /Signed in as nobody/);
  await until("only the sleep is left", () => others().length === 1);
  const [{ pid, command }] = others();
  assert.match(command, /^sleep/);
  process.kill(pid);
  await box.refuses(1, /--auto-connect[^]*--browser mine/, "run", "--", "agent-browser", "--auto-connect", "snapshot");
});

test("a launch beside such a tool has the run's fence, and two scripts of one session do not meet", async (t) => {
  const { box, shell, site } = await setUp(t);
  const launcher = box.file("launch.cjs", `(async () => {
    const browser = await require("${REPO}/node_modules/playwright-core").chromium.launch();
    await (await browser.newPage()).goto("${site.origin}").catch((error) => console.log(error.message));
    await browser.close();
  })()`);
  assert.match(await shell("ada", `tabmux run --only a.test -- sh -c 'agent-browser --version; node ${launcher}'`), /outside this lease's fence/);

  const script = (name) => `tabmux run -- sh -c 'agent-browser open "${site.signIn(name)}"; sleep 1; agent-browser get title'`;
  const [one, two] = await Promise.all([shell("bob", script("one")), shell("bob", script("two"))]);
  assert.match(one, /as one\n$/);
  assert.match(two, /as two\n$/);
});
