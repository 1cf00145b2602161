// Runs in a page of tabmux's own. It keeps the clipboard of one lease, and puts another's in its place.

/**
 * @param {number | null} leaving the lease whose clipboard this is, if it is to be kept
 * @param {number | null} coming
 * @param {number[]} users the leases whose clipboards are still needed
 */
// oxlint-disable-next-line no-unused-vars -- The multiplexer appends the call.
async function swap(leaving, coming, users) {
  /** @type {Map<number | null, Record<string, Blob>>} */
  const kept = (Object(globalThis).kept ??= new Map());
  if (leaving !== null) {
    /** @type {Record<string, Blob>} */
    const contents = {};
    const [item] = await Object(navigator.clipboard).read({ unsanitized: ["text/html"] });
    for (const type of item?.types ?? []) contents[type] = await item.getType(type);
    kept.set(leaving, contents);
  }
  for (const lease of kept.keys()) {
    if (!users.includes(Number(lease))) kept.delete(lease);
  }
  const contents = kept.get(coming) ?? {};
  if (Object.keys(contents).length === 0) {
    await navigator.clipboard.writeText("");
  } else {
    await navigator.clipboard.write([new ClipboardItem(contents)]);
  }
}
