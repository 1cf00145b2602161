// Machines with other browsers than this one has. Linux only.

import fs from "node:fs";
import path from "node:path";

/** Where a system's own browsers and their policies may be. */
const SYSTEM_BROWSERS = "/usr/bin/chromium /usr/bin/chromium-browser /usr/bin/google-chrome* /opt/google/*/chrome /snap/bin/chromium";

/**
 * Makes the sandbox run tabmux in a mount namespace in which no browser is installed. It needs no root.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string} [more] more shell commands that change what tabmux sees
 */
export function hideInstalledBrowsers(box, more = "") {
  const inside = box.file(
    "without-browsers-inside",
    `#!/bin/sh -e
    for browser in ${SYSTEM_BROWSERS}; do
      if [ -f "$browser" ]; then mount --bind /dev/null "$browser"; fi
    done
    ${more}
    exec setpriv --inh-caps=-all --ambient-caps=-all '${box.bin}' "$@"`,
  );
  box.bin = box.file("without-browsers", `#!/bin/sh\nexec unshare --user --map-current-user --mount --keep-caps ${inside} "$@"`);
}

/**
 * The real Chromium's program, without the script that a distribution puts in front of it.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function realChromium(box) {
  const debians = "/usr/lib/chromium/chromium";
  return fs.existsSync(debians) ? debians : String((await box.json("config")).chrome);
}

/**
 * Puts a browser at a path below the scratch home, as a tool's download would.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string} place
 * @param {string} program
 */
export function placeBrowser(box, place, program) {
  const file = path.join(String(box.env.HOME), place);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.symlinkSync(program, file);
  return file;
}

export const PLAYWRIGHTS_DOWNLOAD = ".cache/ms-playwright/chromium-1260/chrome-linux64/chrome";
export const PLAYWRIGHTS_SHELL = ".cache/ms-playwright/chromium_headless_shell-1260/chrome-headless-shell-linux64/chrome-headless-shell";

/** Debian's, without the script in front of it. */
export const HEADLESS_SHELL = "/usr/lib/chromium/chromium-headless-shell";
