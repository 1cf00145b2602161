// Shows who is using this browser. A file: page cannot fetch, so the daemon writes leases.js, which calls `show`.

/** @typedef {{ title: string, leases: { heading: string, facts: [string, string][] }[] }} Card */

let shown = "";

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {Card} card */
function show(card) {
  // Redrawing would drop a selection that the person is about to copy.
  if (shown === JSON.stringify(card)) return;
  shown = JSON.stringify(card);
  document.title = card.title;
  document.querySelector("h1")?.replaceChildren(card.title);
  const count = card.leases.length;
  document.querySelector("#summary")?.replaceChildren(`${count || "No"} lease${count === 1 ? "" : "s"}`);
  const sections = card.leases.map(({ heading, facts }) => {
    const rows = facts.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
    return element("section", element("h2", heading), element("dl", ...rows));
  });
  document.querySelector("main")?.replaceChildren(...sections);
}

function reload() {
  const script = document.createElement("script");
  script.src = `leases.js?${Date.now()}`;
  for (const event of ["load", "error"]) script.addEventListener(event, () => script.remove());
  document.head.append(script);
}

Object.assign(globalThis, { show });
document.addEventListener("visibilitychange", reload);
setInterval(reload, 1000);
reload();
