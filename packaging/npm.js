// The npm tarballs: one for each platform's binary, and the launcher that depends on them. None has an install script.

import { execSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { binaryName } from "./release.js";

/**
 * @param {import("./release.js").Release} release
 * @param {import("./release.js").Build[]} builds
 * @param {string} out
 * @returns {string[]} the files written
 */
export function writeTarballs(release, builds, out) {
  const written = [];
  /** @type {Record<string, string>} */
  const optionalDependencies = {};
  for (const { platform, binary } of builds) {
    const name = `tabmux-${platform.os}-${platform.cpu}`;
    // The launcher gives Windows on Arm the x64 build.
    const cpu = platform.os === "win32" ? ["x64", "arm64"] : [platform.cpu];
    // Yarn would otherwise keep the binary in a zip file.
    const manifest = { name, os: [platform.os], cpu, preferUnplugged: true };
    written.push(pack(release, manifest, binary, `bin/${binaryName(platform)}`, out));
    optionalDependencies[name] = release.version;
  }
  const manifest = { name: "tabmux", bin: { tabmux: "launcher.cjs" }, engines: { node: ">=18" }, optionalDependencies };
  written.push(pack(release, manifest, path.join(import.meta.dirname, "launcher.cjs"), "launcher.cjs", out));
  return written;
}

/**
 * Packs one program with the README and the licence.
 * @param {import("./release.js").Release} release
 * @param {{ name: string }} manifest the keys of package.json that differ between the packages
 * @param {string} program
 * @param {string} place where the program goes in the package
 * @param {string} out
 */
function pack(release, manifest, program, place, out) {
  const { version, description, license } = release;
  // npm refuses a package from a workflow unless it names that workflow's repository.
  const repository = release.repository && { type: "git", url: `git+${release.repository}.git` };
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "tabmux-package-"));
  try {
    const whole = { ...manifest, version, description, license, repository };
    fs.writeFileSync(path.join(folder, "package.json"), `${JSON.stringify(whole, null, 2)}\n`);
    fs.writeFileSync(path.join(folder, "README.md"), release.readme);
    fs.writeFileSync(path.join(folder, "LICENSE"), release.licenseText);
    fs.cpSync(program, path.join(folder, place), { dereference: true });
    fs.chmodSync(path.join(folder, place), 0o755);
    // Windows starts npm only through a shell, so no path is among the arguments.
    const command = "npm pack --offline --loglevel=error";
    const name = execSync(command, { cwd: folder, encoding: "utf8" }).trim();
    fs.copyFileSync(path.join(folder, name), path.join(out, name));
    return path.join(out, name);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}
