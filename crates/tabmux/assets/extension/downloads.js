// An extension cannot choose where a download goes. So it tells the daemon where Chrome has put one, in the words of
// the Browser domain, and the daemon moves it.

import { tell } from "./port.js";

/** @type {Map<string, { finalUrl: string, startedAfter: string }>} */
const running = new Map();
/** @type {Set<number>} */
const reported = new Set();

/** @param {{ guid: string, url: string }} params */
export function begin(params) {
  if (running.has(params.guid)) return;
  running.set(params.guid, { finalUrl: params.url, startedAfter: new Date(Date.now() - 3000).toISOString() });
  tell("Browser.downloadWillBegin", params);
}

/** @param {{ guid: string, state: string, receivedBytes: number }} params */
export async function progress(params) {
  const query = running.get(params.guid);
  if (!query) return;
  if (params.state !== "inProgress") running.delete(params.guid);
  if (params.state !== "completed") return tell("Browser.downloadProgress", params);
  const items = await chrome.downloads.search({ ...query, state: "complete", orderBy: ["-endTime"] });
  const item = items.find(({ id, bytesReceived }) => !reported.has(id) && bytesReceived === params.receivedBytes);
  if (item) reported.add(item.id);
  tell("Browser.downloadProgress", { ...params, filePath: item?.filename });
}
