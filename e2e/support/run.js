// Lets a test's own launches count as those of a command under `tabmux run`.

import assert from "node:assert/strict";
import { once } from "node:events";

/**
 * The variables that a command under this `tabmux run` has. The run lasts until `end` is called.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} flags
 * @param {Record<string, string>} env
 */
export async function enterRun(box, flags, env) {
  const script = "console.log(JSON.stringify(process.env)); process.stdin.resume()";
  const child = box.spawn(box.bin, ["run", ...flags, "--", process.execPath, "-e", script], env);
  const [printed] = await Promise.race([once(child.stdout, "data"), child.done.then(({ stderr }) => assert.fail(stderr))]);
  return { env: JSON.parse(String(printed)), end: () => child.stdin.end() && child.done };
}
