import assert from "node:assert/strict";
import { test } from "node:test";
import { runChaos } from "../bench/chaos.js";
import { sandbox } from "./support/sandbox.js";

test("in a short chaos run every job finishes, nothing is misrouted and nothing is left", async (t) => {
  const { foreign, endless, left, finished, upsets } = await runChaos(sandbox(t), { agents: 5, leases: 50, seed: 3, pause: 2000 });
  assert.deepEqual({ finished, foreign, endless }, { finished: 50, foreign: 0, endless: 0 });
  assert.deepEqual(left, { entries: 0, rows: 0, tasks: 0, descriptors: 0, processesAndFolders: 0 });
  assert.ok(upsets >= 3, `there were only ${upsets} upsets`);
});
