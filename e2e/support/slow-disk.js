// A disk that is slow for the daemon alone. Linux only.

import fs from "node:fs";
import path from "node:path";

/**
 * Call before the sandbox's daemon starts.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function installSlowDisk(box) {
  const library = path.join(box.dir, "slow-disk.so");
  const switchFile = path.join(box.dir, "disk-is-slow");
  await box.output("cc", ["-shared", "-fPIC", "-o", library, path.join(import.meta.dirname, "slow-disk.c"), "-ldl"]);
  box.env.LD_PRELOAD = library;
  box.env.SLOW_DISK = switchFile;
  return {
    turnOn: () => fs.writeFileSync(switchFile, ""),
    turnOff: () => fs.rmSync(switchFile),
    /** How the thread that carries CDP has used the disk while it was slow. */
    usesByMainThread: () => fs.readFileSync(`${switchFile}.log`, { encoding: "utf8", flag: "a+" }).split("\n").filter(Boolean),
  };
}
