// Building and updating the page. Text is only ever set as text.

/** @typedef {Node | string | false | null | undefined | 0} Child */

/** The names of the handlers that each element has. @type {WeakMap<Element, string[]>} */
const handlerNames = new WeakMap();

/**
 * Makes an element. An attribute whose name begins with `on` is a handler, and `data-key` tells it from its siblings.
 * @param {string} name a tag, and classes after dots
 * @param {Record<string, any>} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const handlers = [];
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) {
      Reflect.set(element, key, value);
      handlers.push(key);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(key, value === true ? "" : value);
    }
  }
  handlerNames.set(element, handlers);
  element.append(...present(children.flat()));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes the parent's children like these, in place, so that focus, scrolling and typed text stay.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function show(parent, children) {
  const unused = [...parent.childNodes];
  const nodes = [];
  for (const child of present(children)) {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const index = unused.findIndex((old) => identityOf(old) === identityOf(fresh));
    if (index < 0) {
      nodes.push(fresh);
      continue;
    }
    const [old] = unused.splice(index, 1);
    copyInto(old, fresh);
    nodes.push(old);
  }
  for (const node of unused) node.remove();
  for (const [index, node] of nodes.entries()) {
    const there = parent.childNodes[index] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  }
}

/**
 * Opens or closes a modal dialog, unless it is so already.
 * @param {string} id
 * @param {boolean} isOpen
 */
export function setOpen(id, isOpen) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(id));
  if (isOpen && !dialog.open) dialog.showModal();
  if (!isOpen && dialog.open) dialog.close();
}

/**
 * Gives the handler of a form that is never sent anywhere.
 * @param {(fields: FormData, button: string) => unknown} submit is given the value of the button that was pressed
 */
export function onSubmit(submit) {
  return (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const button = /** @type {HTMLButtonElement | null} */ (event.submitter);
    submit(new FormData(/** @type {HTMLFormElement} */ (event.target)), button?.value ?? "");
  };
}

/**
 * Gives the handler of a field's `input` event.
 * @param {(value: string) => unknown} change
 */
export function onValue(change) {
  return (/** @type {Event} */ event) => change(/** @type {HTMLInputElement} */ (event.target).value);
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/** @param {Node} node */
function identityOf(node) {
  if (!(node instanceof HTMLElement)) return node.nodeName;
  return `${node.nodeName} ${node.dataset.key ?? node.classList[0] ?? ""}`;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function copyInto(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const handlers = handlerNames.get(fresh) ?? [];
  for (const name of [...(handlerNames.get(old) ?? []), ...handlers]) {
    Reflect.set(old, name, Reflect.get(fresh, name));
  }
  handlerNames.set(old, handlers);
  show(old, [...fresh.childNodes]);
}
