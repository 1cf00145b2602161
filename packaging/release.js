// What all packages have in common: the platforms, the version and the description.

import fs from "node:fs";
import path from "node:path";

/**
 * `os` and `cpu` are npm's words, and `wheelTags` are pip's.
 * @typedef {{ os: string, cpu: string, wheelTags: string[] }} Platform
 * @typedef {{ platform: Platform, binary: string }} Build
 * @typedef {{ version: string, description: string, license: string, licenseText: string, readme: string,
 *   repository: string | undefined }} Release
 */

/**
 * By Rust's target names. A static musl build runs on every Linux. A glibc build is sure to run only where it was made,
 * which is what the tag `linux` says, and PyPI refuses that tag.
 * @type {Record<string, Platform>}
 */
export const PLATFORMS = {
  "x86_64-unknown-linux-gnu": { os: "linux", cpu: "x64", wheelTags: ["linux_x86_64"] },
  "aarch64-unknown-linux-gnu": { os: "linux", cpu: "arm64", wheelTags: ["linux_aarch64"] },
  "x86_64-unknown-linux-musl": { os: "linux", cpu: "x64", wheelTags: ["manylinux_2_17_x86_64", "musllinux_1_1_x86_64"] },
  "aarch64-unknown-linux-musl": { os: "linux", cpu: "arm64", wheelTags: ["manylinux_2_17_aarch64", "musllinux_1_1_aarch64"] },
  "x86_64-apple-darwin": { os: "darwin", cpu: "x64", wheelTags: ["macosx_10_12_x86_64"] },
  "aarch64-apple-darwin": { os: "darwin", cpu: "arm64", wheelTags: ["macosx_11_0_arm64"] },
  "x86_64-pc-windows-msvc": { os: "win32", cpu: "x64", wheelTags: ["win_amd64"] },
};

/** @param {Platform} platform */
export function binaryName(platform) {
  return platform.os === "win32" ? "tabmux.exe" : "tabmux";
}

/** @param {string} name */
function readFromCheckout(name) {
  return fs.readFileSync(path.join(import.meta.dirname, "..", name), "utf8");
}

/**
 * @param {string} file
 * @param {string} key
 */
function manifestValue(file, key) {
  const found = new RegExp(`^${key} = "(.+)"`, "m").exec(readFromCheckout(file));
  if (!found) throw new Error(`${file} has no ${key}`);
  return found[1];
}

/**
 * @param {string | undefined} repository the project's web address
 * @returns {Release}
 */
export function readRelease(repository) {
  return {
    version: manifestValue("Cargo.toml", "version"),
    description: manifestValue("crates/tabmux/Cargo.toml", "description"),
    license: manifestValue("Cargo.toml", "license"),
    licenseText: readFromCheckout("LICENSE"),
    readme: readFromCheckout("packaging/README.md"),
    repository,
  };
}
