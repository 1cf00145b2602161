// A Python wheel that holds the binary as a script, so pip and uv put it on PATH and no Python starts when it runs.

import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { zipSync } from "fflate";
import { binaryName } from "./release.js";

/** The number by which a zip file says that its attributes are Unix modes. */
const ZIP_UNIX = 3;

/**
 * @param {import("./release.js").Release} release
 * @param {import("./release.js").Build} build
 * @param {string} out
 * @returns {string} the file written
 */
export function writeWheel(release, { platform, binary }, out) {
  // Cargo's 1.0.0-rc.1 is Python's 1.0.0rc1.
  const version = release.version.replace(/-(\w+)\.?/, "$1");
  const stem = `tabmux-${version}`;
  const script = `${stem}.data/scripts/${binaryName(platform)}`;

  const metadata = [
    "Metadata-Version: 2.4",
    "Name: tabmux",
    `Version: ${version}`,
    `Summary: ${release.description}`,
    `License-Expression: ${release.license}`,
    "License-File: LICENSE",
    "Description-Content-Type: text/markdown",
  ];
  if (release.repository) metadata.push(`Project-URL: Source, ${release.repository}`);
  const wheel = ["Wheel-Version: 1.0", "Generator: tabmux", "Root-Is-Purelib: false"];
  for (const tag of platform.wheelTags) wheel.push(`Tag: py3-none-${tag}`);

  /** @type {Map<string, Buffer>} */
  const files = new Map([
    [script, fs.readFileSync(binary)],
    [`${stem}.dist-info/METADATA`, Buffer.from(`${metadata.join("\n")}\n\n${release.readme}`)],
    [`${stem}.dist-info/WHEEL`, Buffer.from(`${wheel.join("\n")}\n`)],
    [`${stem}.dist-info/licenses/LICENSE`, Buffer.from(release.licenseText)],
  ]);
  addRecord(files, `${stem}.dist-info/RECORD`);

  /** @type {import("fflate").Zippable} */
  const entries = {};
  for (const [name, bytes] of files) {
    const mode = fs.constants.S_IFREG | (name === script ? 0o755 : 0o644);
    entries[name] = [bytes, { os: ZIP_UNIX, attrs: mode << 16 }];
  }
  const file = path.join(out, `${stem}-py3-none-${platform.wheelTags.join(".")}.whl`);
  fs.writeFileSync(file, zipSync(entries));
  return file;
}

/**
 * Adds the list of files that installers check the wheel against, and uninstall it by.
 * @param {Map<string, Buffer>} files
 * @param {string} recordName
 */
function addRecord(files, recordName) {
  let record = "";
  for (const [name, bytes] of files) {
    record += `${name},sha256=${createHash("sha256").update(bytes).digest("base64url")},${bytes.length}\n`;
  }
  files.set(recordName, Buffer.from(`${record}${recordName},,\n`));
}
