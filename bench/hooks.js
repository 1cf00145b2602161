// The cost of the guard to each tool call.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { TABMUX } from "../e2e/support/sandbox.js";
import { compare } from "./rig.js";

/** @type {import("./rig.js").Benchmark} */
export async function hooks({ box }) {
  const cat = (await box.output("which", ["cat"])).trim();
  const content = "export const add = (a, b) => a + b; // sums\n".repeat(24_000);
  const calls = [
    { measure: "A silent `pre-tool`, against `cat`", limit: 3, tool_name: "Bash", tool_input: { command: "git status && cargo test 2>&1 | tail -20" } },
    { measure: "The same with a 1 MB Write", limit: 10, tool_name: "Write", tool_input: { file_path: "big.js", content } },
  ];
  const rows = [];
  for (const { measure, limit, ...call } of calls) {
    const file = box.file("payload.json", JSON.stringify({ session_id: "s", cwd: box.dir, hook_event_name: "PreToolUse", ...call }));
    /** @type {(program: string, ...args: string[]) => import("./rig.js").Step} */
    const step = (program, ...args) => async () => {
      const input = fs.openSync(file, "r");
      const { status } = spawnSync(program, args, { env: box.env, stdio: [input, "ignore", "inherit"] });
      if (status !== 0) throw new Error(`${program} exited ${status}`);
      return () => fs.closeSync(input);
    };
    rows.push({ measure, limit, ...(await compare({ ours: step(TABMUX, "hook", "pre-tool"), theirs: step(cat), rounds: 301 })) });
  }
  return rows;
}
