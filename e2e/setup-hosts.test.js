// What `tabmux setup HOST` does to each host's files.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { McpHost, SCRIPTED_MCP } from "./support/mcp.js";
import { TABMUX, sandbox } from "./support/sandbox.js";

const HOOK_FILES = { claude: ".claude/settings.json", codex: ".codex/hooks.json", gemini: ".gemini/settings.json", cursor: ".cursor/hooks.json" };
const SERVER_FILES = { claude: ".claude.json", codex: ".codex/config.toml", gemini: ".gemini/settings.json", cursor: ".cursor/mcp.json" };

const read = (file) => fs.readFileSync(file, "utf8");

function inHome(box, name) {
  box.folder(path.join("home", path.dirname(name)));
  return path.join(box.env.HOME, name);
}

test("it changes only the hooks, and --remove undoes that", async (t) => {
  const box = sandbox(t, { mcp_command: SCRIPTED_MCP });
  const before = '\ufeff{\r\n\t"z": 1.50,\r\n\t"version": 1,\r\n\t"hooks": {\r\n\t\t"Stop": []\r\n\t},\r\n\t"a": "é"\r\n}\r\n';
  for (const [host, name] of Object.entries(HOOK_FILES)) {
    const [link, real] = [inHome(box, name), box.file(`${host}.json`, before)];
    fs.symlinkSync(real, link);
    assert.match(await box.ok("setup", host, "--dry-run"), /\n\+.*hook post-tool/);
    assert.equal(read(real), before);
    await box.ok("setup", host);
    assert.match(await box.ok("setup", host), /already/);
    assert.ok(fs.lstatSync(link).isSymbolicLink());
    assert.equal(fs.statSync(real).mode & 0o777, 0o755);
    assert.equal(read(`${link}.tabmux-1.bak`), before);
    assert.equal(read(real).includes("hook pre-tool"), host !== "cursor");

    const [entry] = Object.values(JSON.parse(read(real).slice(1)).hooks)[1];
    assert.match(await box.output("sh", ["-c", `echo {} | ${(entry.hooks?.[0] ?? entry).command}`]), /shares one Chrome/);
    await box.ok("setup", host, "--remove");
    assert.equal(read(real), before);
    await box.ok("setup", host);
    await box.ok("setup", host, "--remove");
    assert.equal(fs.readdirSync(path.dirname(link)).filter((file) => file.endsWith(".bak")).length, 2);

    for (const broken of ['{"a": 1,}', "[]", '{"hooks": 3}']) {
      fs.writeFileSync(real, broken);
      await box.refuses(1, /was left as it is/, "setup", host);
      assert.equal(read(real), broken);
    }
  }
  await box.output(TABMUX, ["setup", "claude"], { CLAUDE_CONFIG_DIR: path.join(box.dir, "new") });
  assert.deepEqual(fs.readdirSync(path.join(box.dir, "new")), [".claude.json", "settings.json"]);
  assert.ok(!fs.existsSync(path.join(box.env.HOME, ".claude.json")));
});

test("it registers the MCP server beside another browser server, which it points out and leaves alone", async (t) => {
  const box = sandbox(t, { mcp_command: SCRIPTED_MCP });
  for (const [host, name] of Object.entries(SERVER_FILES)) {
    const file = inHome(box, name);
    const json = '{\r\n  "mcpServers": {\r\n    "web": { "command": "npx", "args": ["@playwright/mcp"] }\r\n  }\r\n}';
    const before = host === "codex" ? '# mine\r\n[mcp_servers.web]\r\ncommand = "npx"\r\nargs = ["@playwright/mcp"]' : json;
    fs.writeFileSync(file, before);
    await box.ok("setup", host, "--no-mcp");
    assert.doesNotMatch(read(file), /"mcp"/);
    await box.ok("setup", host, "--remove");

    assert.match((await box.tabmux(["setup", host])).stderr, /browser server "web", which is left as it is/);
    assert.match(read(file), /@playwright\/mcp[^]*tabmux[^]*"mcp"/);
    assert.match((await box.tabmux(["doctor"])).stdout, new RegExp(`ok +MCP server for ${host}`));
    await box.ok("setup", host, "--remove");
    assert.equal(read(file), before);
  }
});

test("an empty list of servers is still there after --remove, and a broken file stops all of it", async (t) => {
  const box = sandbox(t, { mcp_command: SCRIPTED_MCP });
  const file = inHome(box, SERVER_FILES.claude);
  fs.writeFileSync(file, '{"mcpServers": {}}');
  await box.ok("setup", "claude");
  await box.ok("setup", "all", "--remove");
  assert.equal(read(file), '{"mcpServers": {}}');

  fs.writeFileSync(inHome(box, SERVER_FILES.codex), "model = ");
  await box.refuses(1, /config.toml was left as it is: it is not valid TOML \(line \d/, "setup", "codex");
  assert.ok(!fs.existsSync(inHome(box, HOOK_FILES.codex)));
});

test("Codex's first session finds the tools with no server to wait for", async (t) => {
  const box = sandbox(t, { mcp_command: SCRIPTED_MCP });
  await box.ok("setup", "codex");
  const log = path.join(box.dir, "stock.log");
  fs.rmSync(log);
  assert.ok((await (await McpHost.start(box, [box.bin, "mcp"])).toolNames()).includes("whoami"));
  assert.ok(!fs.existsSync(log));

  box.configure({ mcp_command: ["no-such-server"] });
  const { code, stderr } = await box.tabmux(["setup", "codex"]);
  assert.equal(code, 0);
  assert.match(stderr, /no-such-server/);
});
