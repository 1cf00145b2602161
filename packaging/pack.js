// Turns built binaries into npm tarballs and wheels, and prints the name of each file.

import fs from "node:fs";
import { parseArgs } from "node:util";
import { writeTarballs } from "./npm.js";
import { PLATFORMS, readRelease } from "./release.js";
import { writeWheel } from "./wheel.js";

/**
 * @param {string} cause
 * @returns {never}
 */
function fail(cause) {
  console.error(`${cause}\nUsage: node packaging/pack.js --out FOLDER [--repository URL] TARGET=BINARY...`);
  process.exit(1);
}

/**
 * @param {string} argument
 * @returns {import("./release.js").Build}
 */
function parseBuild(argument) {
  const [, target, binary] = /^([^=]+)=(.+)$/.exec(argument) ?? fail(`"${argument}" is not TARGET=BINARY.`);
  if (!Object.hasOwn(PLATFORMS, target)) {
    fail(`There is no package for ${target}. The targets are ${Object.keys(PLATFORMS).join(", ")}.`);
  }
  if (!fs.existsSync(binary)) fail(`There is no file ${binary}.`);
  return { platform: PLATFORMS[target], binary };
}

const { values, positionals } = parseArgs({
  options: { out: { type: "string" }, repository: { type: "string" } },
  allowPositionals: true,
});
if (!values.out || positionals.length === 0) fail("A folder and at least one binary are needed.");
const builds = positionals.map(parseBuild);
const release = readRelease(values.repository);

fs.mkdirSync(values.out, { recursive: true });
for (const file of writeTarballs(release, builds, values.out)) console.log(file);
for (const build of builds) console.log(writeWheel(release, build, values.out));
