// A link over a local command's stdio, against none.
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { Readable } from "node:stream";
import { Cdp } from "../e2e/support/cdp.js";
import { TABMUX, until } from "../e2e/support/sandbox.js";
import { compare, median, roundTrip } from "./rig.js";

/** @type {import("./rig.js").Benchmark} */
export async function link({ box, url }) {
  const farHome = { TABMUX_HOME: box.folder("far") };
  const onFarSide = async (/** @type {string[]} */ ...args) => JSON.parse(await box.output(TABMUX, [...args, "--json"], farHome));
  const relay = box.spawn(TABMUX, ["link", "exec", "--", "sh", "-c", `echo $$ > far/pid; TABMUX_HOME=${farHome.TABMUX_HOME} exec ${TABMUX} link stdio`]);
  await until("the link is up", async () => (await onFarSide("status")).link);
  const [far, near] = await Promise.all([await onFarSide("up"), await box.up("near", "--private")].map(async ({ cdp_ws }) => {
    const cdp = await Cdp.connect(box, cdp_ws);
    return { cdp, ...(await cdp.load((await cdp.targets())[0].targetId, url)) };
  }));
  const trips = await compare({ ours: roundTrip(far), theirs: roundTrip(near), rounds: 5001 });

  const megabyte = Buffer.alloc(1e6, "x");
  const server = http.createServer((_, response) => {
    Readable.from(Array.from({ length: 200 }, () => megabyte)).pipe(response.writeHead(200, { "content-disposition": "attachment; filename=big" }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  box.defer(() => server.close());
  const folder = box.folder("far/downloads");
  await far.cdp.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: folder });
  await far.cdp.send("Page.navigate", { url: `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}` }, far.session);
  await until("the file is on its way over the link", () => fs.readdirSync(folder).length > 0, 120_000);
  const meanwhile = [];
  while (!fs.existsSync(`${folder}/big`)) {
    const start = performance.now();
    await roundTrip(far)();
    meanwhile.push(performance.now() - start);
  }
  const peak = (/** @type {unknown} */ pid) => (Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1024) / 1e6;
  return [
    { measure: "A round trip over a link", limit: 1.6, ...trips },
    { measure: "The same during a 200 MB download, median", ours: median(meanwhile), unit: "ms" },
    { measure: "The same, longest", ours: Math.max(...meanwhile), unit: "ms", limit: 250 },
    { measure: "Peak RSS in that download: the daemon and `link exec`", ours: peak((await box.json("status")).pid) + peak(relay.pid), unit: "MB", limit: 50 },
    { measure: "Peak RSS in that download: the far side", ours: peak(Number(fs.readFileSync(`${farHome.TABMUX_HOME}/pid`))), unit: "MB", limit: 50 },
  ];
}
