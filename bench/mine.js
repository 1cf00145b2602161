// The person's own Chrome, through the extension, against its debug port.
import { Cdp } from "../e2e/support/cdp.js";
import { atHome } from "../e2e/support/person.js";
import { compare, roundTrip } from "./rig.js";

/** @type {import("./rig.js").Benchmark} */
export async function mine({ box, url }) {
  const { person } = await atHome(box);
  /** @param {Cdp} cdp */
  const loadFirst = async (cdp) => ({ cdp, ...(await cdp.load((await cdp.targets())[0].targetId, url)) });
  const lease = async () => loadFirst(await Cdp.connect(box, (await box.up("agent", "--browser", "mine")).cdp_ws));
  const tab = async () => {
    const cdp = await Cdp.connect(box, person.url);
    return { cdp, ...(await cdp.open(url, { background: true })) };
  };
  const times = await compare({
    ours: () => lease().then(() => () => box.ok("down", "agent")),
    theirs: () => tab().then(({ cdp, targetId }) => () => cdp.send("Target.closeTarget", { targetId })),
    rounds: 21,
    pause: 500,
  });
  const [ours, theirs] = [roundTrip(await lease()), roundTrip(await tab())];
  return [
    { measure: "In `mine`, a new lease to a loaded page", limit: 1.5, ...times },
    { measure: "In `mine`, a round trip", limit: 3, ...(await compare({ ours, theirs, rounds: 3001 })) },
  ];
}
