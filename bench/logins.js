// The cost of copying a login.

import fs from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { chromium } from "playwright-core";
import { everydayDir, startEveryday } from "../e2e/support/everyday.js";
import { OFFLINE_FLAGS } from "../e2e/support/sandbox.js";
import { compare } from "./rig.js";

/** @type {import("./rig.js").Benchmark} */
export async function logins(rig) {
  const source = await startEveryday(rig.box, ["--headless=new", ...OFFLINE_FLAGS]);
  const cookie = { value: "x".repeat(60), path: "/", expires: Date.now() / 1000 + 86_400 };
  const cookies = Array.from({ length: 2500 }, (_, index) => ({ ...cookie, name: `c${index}`, domain: `site${index % 25}.test` }));
  await (await source.target().createCDPSession()).send("Storage.setCookies", { cookies });
  await source.close();
  // Chrome keeps only about 3,300 cookies, so the other half are copies of its rows.
  const store = new DatabaseSync(fs.globSync(`${everydayDir(rig.box)}/Default/**/Cookies`)[0]);
  store.exec(`CREATE TEMP TABLE more AS SELECT * FROM cookies; UPDATE more SET host_key = 'other' || host_key;
    INSERT INTO cookies SELECT * FROM more`);
  const held = store.prepare("SELECT count(*) AS held FROM cookies").get()?.held;
  store.close();
  if (held !== 5000) throw new Error(`the source holds ${held} cookies`);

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
