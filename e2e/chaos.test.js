import assert from "node:assert/strict";
import { test } from "node:test";
import { runChaos } from "../bench/chaos.js";
import { sandbox } from "./support/sandbox.js";

test("a short chaos run misroutes nothing and leaves nothing", async (t) => {
  const { foreign, endless, left, finished, upsets } = await runChaos(sandbox(t), { agents: 5, leases: 60, seed: 3, pause: 1500 });
  assert.deepEqual({ foreign, endless, left }, { foreign: 0, endless: 0, left: { entries: 0, descriptors: 0, processesAndFolders: 0 } });
  assert.ok(finished >= 20 && upsets >= 3, `${finished} jobs finished, through ${upsets} upsets`);
});
