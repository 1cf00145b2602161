// Building and updating the page. Text is only ever set as text.

/** @typedef {Node | string | false | null | undefined | 0} Child */

const HANDLERS = /** @type {const} */ (["onclick", "onsubmit", "ontoggle"]);

/**
 * @param {string} name a tag, and classes after dots
 * @param {Record<string, any>} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) Object.assign(element, { [key]: value });
    else if (value !== false && value !== undefined) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children.flat()));
  return element;
}

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLDialogElement} */ (document.getElementById(id));

/**
 * Makes the parent's children like these, in place, so that focus, scrolling and typed text stay.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function show(parent, children) {
  const kind = (/** @type {Node} */ node) => node.nodeName + (node instanceof HTMLElement ? node.dataset.key : "");
  const unused = [...parent.childNodes];
  const nodes = present(children).map((child) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const index = unused.includes(/** @type {ChildNode} */ (fresh)) ? unused.indexOf(/** @type {ChildNode} */ (fresh)) : unused.findIndex((old) => kind(old) === kind(fresh));
    return index < 0 ? fresh : update(unused.splice(index, 1)[0], fresh);
  });
  for (const node of unused) node.remove();
  nodes.forEach((node, index) => parent.childNodes[index] === node || parent.insertBefore(node, parent.childNodes[index] ?? null));
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old === fresh) return old;
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of HANDLERS) Object.assign(old, { [handler]: fresh[handler] });
  show(old, [...fresh.childNodes]);
  return old;
}

let fading = 0;

/** @param {string} text */
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(fading);
  fading = window.setTimeout(() => byId("toast").replaceChildren(), 5000);
}

/**
 * A modal question. It stays open, with the reason, if the chosen action fails.
 * @param {string} title
 * @param {Child[]} body
 * @param {Record<string, (form: FormData) => Promise<unknown>>} actions by their labels. The first is the safest.
 */
export function prompt(title, body, actions) {
  const [dialog, problem] = [byId("prompt"), h("p.failed", { role: "alert" })];
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    problem.textContent = "";
    const button = /** @type {HTMLButtonElement} */ (event.submitter);
    button.disabled = true;
    await actions[button.value](new FormData(button.form ?? undefined)).then(() => dialog.close(), (error) => (problem.textContent = error.message));
    button.disabled = false;
  };
  const buttons = Object.keys(actions).map((label, index) => h(index ? "button.danger" : "button.primary", { value: label }, label));
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  dialog.replaceChildren(h("form.stack", { onsubmit }, h("h2", { id: "prompt-title" }, title), body, problem, h("div.row", {}, cancel, buttons)));
  dialog.showModal();
}
