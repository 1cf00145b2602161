// The cookies of some sites, for `--from mine`, as CDP would give them.

/** @type {Record<string, string>} */
const SAME_SITE = { no_restriction: "None", lax: "Lax", strict: "Strict" };

/** @param {string[]} sites */
export async function cookiesOf(sites) {
  const related = (/** @type {chrome.cookies.Cookie} */ { domain }) => {
    const dotted = domain.replace(/^\.?/, ".");
    return sites.some((site) => dotted.endsWith(`.${site}`) || `.${site}`.endsWith(dotted));
  };
  const all = await chrome.cookies.getAll({ partitionKey: {} });
  return all.filter(related).map(({ name, value, domain, path, secure, httpOnly, partitionKey, ...rest }) => ({
    name, value, domain, path, secure, httpOnly, partitionKey,
    expires: rest.expirationDate ?? -1,
    sameSite: SAME_SITE[rest.sameSite],
    priority: "Medium",
    sourceScheme: secure ? "Secure" : "Unset",
    sourcePort: -1,
  }));
}
