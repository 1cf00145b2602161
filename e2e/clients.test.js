// The main job: six stock clients, unmodified and at once, in one Chrome.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CLIENTS, doJob, finished } from "./support/jobs.js";
import { sandbox } from "./support/sandbox.js";
import { Site } from "./support/site.js";

for (const jar of ["shared", "private"]) {
  test(`six clients each finish the job and see only their own tabs, in ${jar} jars`, async (t) => {
    const box = sandbox(t);
    const site = await Site.start(box);

    const outcomes = await Promise.allSettled(CLIENTS.map((who) => doJob(who, { box, site, who, flags: [`--${jar}`] })));

    for (const [index, who] of CLIENTS.entries()) {
      await t.test(who, () => {
        assert.ifError(outcomes[index].reason);
        assert.deepEqual(site.seen[who], finished(who));
        assert.deepEqual(outcomes[index].value, [site.url("popup", who), site.url("submit", who)]);
      });
    }
    assert.equal(box.chromes().length, 1);
    assert.deepEqual(
      (await box.leases()).map((lease) => [lease.jar, lease.tabs]),
      CLIENTS.map(() => [jar, 2]),
    );
    for (const who of CLIENTS) await box.ok("down", who);
    assert.deepEqual(box.leftovers(), []);
  });
}
