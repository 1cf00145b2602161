// The cost of copying a login.

import { chromium } from "playwright-core";
import { startEveryday } from "../e2e/support/everyday.js";
import { OFFLINE_FLAGS } from "../e2e/support/sandbox.js";
import { compare } from "./rig.js";

/** @type {import("./rig.js").Benchmark} */
export async function logins(rig) {
  // Chrome keeps about 3,300 cookies, but spares those that were used lately.
  const source = await startEveryday(rig.box, ["--headless=new", ...OFFLINE_FLAGS]);
  const cookie = { value: "x".repeat(60), path: "/", expires: Date.now() / 1000 + 86_400 };
  const cookies = Array.from({ length: 5000 }, (_, index) => ({ ...cookie, name: `c${index}`, domain: `site${index % 50}.test` }));
  const session = await source.target().createCDPSession();
  await session.send("Storage.setCookies", { cookies });
  const held = (await session.send("Storage.getCookies")).cookies.length;
  if (held !== cookies.length) throw new Error(`the source holds only ${held} cookies`);
  await source.close();

  const plain = await chromium.connectOverCDP(await rig.plainChrome());
  rig.box.defer(() => plain.close());
  await rig.box.up("agent");
  let round = 0;
  const ours = async () => {
    const [{ copied }] = (await rig.box.json("logins", "add", `site${round++}.test`, "--session", "agent")).logins;
    if (copied !== 100) throw new Error(`${copied} cookies were copied`);
  };
  const theirs = async () => {
    const page = await plain.contexts()[0].newPage();
    return () => page.close();
  };
  return [{ measure: "100 cookies out of 5,000, against a blank tab", limit: 1, ...(await compare({ ours, theirs, rounds: 15, pause: 500 })) }];
}
