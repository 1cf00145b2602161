// How long a neighbour waits while a lease that is at its limits goes away.

import { setTimeout as sleep } from "node:timers/promises";
import { Cdp } from "../e2e/support/cdp.js";
import { until } from "../e2e/support/sandbox.js";
import { AFTERMATH, longestCallDuring } from "./rig.js";

const LONGEST_CALL = 500;
/** The default of `max_tabs_per_lease`, less the lease's first tab. */
const TABS = 127;
const SESSIONS = 4096;
const SESSIONS_ON_TARGET = 128;
const CONTEXTS = 256;
const PERMISSIONS = 1024;

/**
 * @param {Cdp} cdp
 * @param {number} count
 * @param {object} [params] more for Target.createTarget
 */
async function openTabs(cdp, count, params = {}) {
  for (let made = 0; made < count; made++) await cdp.send("Target.createTarget", { url: "about:blank", ...params });
}

/**
 * Attaches to the lease's tabs until it has all the sessions that it may.
 * @param {Cdp} cdp
 */
async function fillWithSessions(cdp) {
  let sessions = 1;
  for (const { targetId } of await cdp.targets()) {
    const count = Math.min(SESSIONS_ON_TARGET, SESSIONS - sessions);
    await Promise.all(Array.from({ length: count }, () => cdp.attach(targetId)));
    sessions += count;
  }
  if (sessions !== SESSIONS) throw new Error(`only ${sessions} sessions were opened`);
}

/** @type {import("./rig.js").Benchmark} */
export async function teardown({ box, url }) {
  const neighbourLease = await box.up("neighbour");
  let neighbour = await Cdp.connect(box, neighbourLease.cdp_ws);
  const page = await neighbour.open(url);

  /** @type {import("./rig.js").Row[]} */
  const rows = [];
  /**
   * @param {string} what
   * @param {() => Promise<unknown>} step
   */
  async function measure(what, step) {
    await sleep(AFTERMATH);
    rows.push({ measure: `A neighbour's longest call: ${what}`, ours: await longestCallDuring({ cdp: neighbour, session: page.session }, step), unit: "ms", limit: LONGEST_CALL });
  }
  const down = (/** @type {string} */ session) => () => box.ok("down", "--session", session);

  const shared = await box.up("shared");
  let cdp = await Cdp.connect(box, shared.cdp_ws);
  await openTabs(cdp, SESSIONS / SESSIONS_ON_TARGET - 1);
  await fillWithSessions(cdp);
  await measure(`a client with ${SESSIONS} sessions disconnects`, async () => {
    cdp.socket.close();
    await cdp.closed;
    cdp = await Cdp.connect(box, shared.cdp_ws);
    // An attach takes its turn after the lease's detaches.
    await cdp.attach((await cdp.targets())[0].targetId);
  });

  cdp.socket.close();
  await cdp.closed;
  cdp = await Cdp.connect(box, shared.cdp_ws);
  await fillWithSessions(cdp);
  const { pid } = await box.json("status");
  process.kill(pid, "SIGKILL");
  await neighbour.closed;
  await until("the next daemon lets clients in", async () => (await box.tabmux(["up", "--session", "neighbour"])).code === 0);
  neighbour = await Cdp.connect(box, (await box.up("neighbour")).cdp_ws);
  const start = performance.now();
  page.session = await neighbour.attach(page.targetId);
  const firstCall = performance.now() - start;
  const afterRestart = Math.max(firstCall, await longestCallDuring({ cdp: neighbour, session: page.session }, async () => {}));
  rows.push({ measure: `A neighbour's longest call: a new daemon finds ${SESSIONS} sessions`, ours: afterRestart, unit: "ms", limit: LONGEST_CALL });

  cdp = await Cdp.connect(box, (await box.up("shared")).cdp_ws);
  await openTabs(cdp, TABS + 1 - (await cdp.targets()).length);
  await fillWithSessions(cdp);
  await measure(`a lease with ${TABS + 1} tabs and ${SESSIONS} sessions ends`, down("shared"));

  cdp = await Cdp.connect(box, (await box.up("private", "--private")).cdp_ws);
  await openTabs(cdp, TABS);
  await measure(`a private jar with ${TABS + 1} tabs ends`, down("private"));

  cdp = await Cdp.connect(box, (await box.up("contexts")).cdp_ws);
  for (let made = 0; made < CONTEXTS; made++) {
    const { browserContextId } = await cdp.send("Target.createBrowserContext");
    if (made % 8 === 0) await openTabs(cdp, 1, { browserContextId });
  }
  await measure(`a lease with ${CONTEXTS} contexts, ${CONTEXTS / 8} of them with a tab, ends`, down("contexts"));

  cdp = await Cdp.connect(box, (await box.up("permissions")).cdp_ws);
  const grant = (/** @type {Cdp} */ client, /** @type {number} */ site) =>
    client.send("Browser.grantPermissions", { permissions: ["geolocation"], origin: `https://site${site}.test` });
  for (let site = 0; site < PERMISSIONS; site++) await grant(cdp, site);
  await grant(await Cdp.connect(box, (await box.up("brief")).cdp_ws), 0);
  await measure(`a lease ends, and another's ${PERMISSIONS} permissions are set again`, down("brief"));
  return rows;
}
