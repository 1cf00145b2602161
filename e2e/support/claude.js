// Stand-ins for claude.ai and for Claude's extension, and the person who uses them.

import { createHash, generateKeyPairSync } from "node:crypto";
import { until } from "./sandbox.js";

/**
 * Writes an unpacked extension, and gives its folder and id.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string} name
 * @param {object} manifest
 * @param {Record<string, string>} files
 */
export function writeExtension(box, name, manifest, files) {
  const key = generateKeyPairSync("rsa", { modulusLength: 1024 }).publicKey.export({ type: "spki", format: "der" });
  const dir = box.folder(name);
  const all = { manifest_version: 3, name, version: "1", key: key.toString("base64"), ...manifest };
  for (const [file, text] of Object.entries({ ...files, "manifest.json": JSON.stringify(all) })) box.file(`${name}/${file}`, text);
  const digits = createHash("sha256").update(key).digest("hex").slice(0, 32).split("");
  return { dir, id: digits.map((digit) => String.fromCharCode(97 + parseInt(digit, 16))).join("") };
}

/**
 * Configures tabmux for the stand-ins. On claude.ai the key "s" signs in and "p" pairs. A paired extension reports to
 * /bridge with the browser's cookies, as the real one connects to its bridge. The flag stands in for the Web Store.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {import("./web.js").Web} web
 */
export function playClaude(box, web) {
  const manifest = {
    permissions: ["storage"],
    host_permissions: ["https://claude.ai/*"],
    background: { service_worker: "worker.js" },
    content_scripts: [{ matches: ["https://claude.ai/*"], js: ["page.js"] }],
  };
  const extension = writeExtension(box, "claude-extension", manifest, {
    "page.js": `onkeydown = ({ key }) => key == "p" && chrome.storage.local.set({ other: crypto.randomUUID(), bridgeDeviceId: crypto.randomUUID() })
      .then(() => fetch("/paired"));
      document.title += " with the extension";`,
    "worker.js": `setInterval(async () => {
      const { bridgeDeviceId } = await chrome.storage.local.get("bridgeDeviceId");
      if (bridgeDeviceId) fetch("https://claude.ai/bridge?device=" + bridgeDeviceId, { credentials: "include" });
    }, 500);`,
  });
  web.pages["/login"] = `<title>Sign in</title><script>addEventListener("keydown", ({ key }) => {
    if (key == "s") location = "/signed-in?set=sessionKey=hush-typed;Max-Age=864000;Path=/;Secure" })</script>`;
  box.configure({ ...box.config, extension_id: extension.id, chrome_args: [...web.flags, `--load-extension=${extension.dir}`] });
  return extension;
}

/**
 * Has the person press a key in a window until the site sees the result.
 * @param {import("./desktop.js").Desktop} desktop
 * @param {import("./web.js").Web} web
 * @param {{ title: string, key: string, path: string }} step
 */
export async function press(desktop, web, { title, key, path }) {
  await desktop.focus(title);
  web.hits.length = 0;
  await until(`the site sees ${path}`, async () => {
    await desktop.xdotool("mousemove", "--window", await desktop.xdotool("getactivewindow"), "400", "400", "click", "1", "key", key, "sleep", "0.3");
    return web.hits.some((hit) => hit.path === path);
  });
}

/**
 * Has the person quit the Chrome that shows this title.
 * @param {import("./desktop.js").Desktop} desktop
 * @param {string} title
 */
export async function quit(desktop, title) {
  await desktop.focus(title);
  await desktop.xdotool("key", "ctrl+shift+w");
}
