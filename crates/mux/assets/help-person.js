// Runs in each frame of a tab that the person controls, in a world that the page's scripts cannot see. It does the
// part of Chrome's own interface that is not in a picture of the page.

/**
 * @param {"describe" | "choose" | "paste" | "giveFiles"} operation
 * @param {any} argument
 * @param {HTMLInputElement} [input] the file input, for `giveFiles`
 * @returns {object} what this frame has to say, which is nothing for most
 */
// oxlint-disable-next-line no-unused-vars -- The multiplexer appends the call.
function help(operation, argument, input) {
  const MOST_OPTIONS = 2000;
  const LONGEST_LABEL = 200;
  // In a page with no doctype, `:hover` by itself matches only links.
  const HOVERED = ":is(:hover)";
  const NOT_TEXT = ["button", "checkbox", "color", "file", "image", "radio", "range", "reset", "submit"];

  /** The element with the keyboard, unless that is in another frame. */
  function focused() {
    let element = document.hasFocus() ? document.activeElement : null;
    while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
    return element?.matches("iframe, frame") ? null : element;
  }

  /** The elements under the pointer, outermost first. */
  function hovered() {
    const elements = [...document.querySelectorAll(HOVERED)];
    for (const element of elements) elements.push(...(element.shadowRoot?.querySelectorAll(HOVERED) ?? []));
    return elements;
  }

  /** @param {Element} element */
  function isHandle(element) {
    if (element.matches("input[type=range], [role=slider], [draggable=true]")) return true;
    const { cursor, touchAction } = getComputedStyle(element);
    return /grab|move|resize/.test(cursor) || (touchAction === "none" && !element.matches("html, body"));
  }

  /** @param {Element | null} element */
  function takesText(element) {
    if (element instanceof HTMLLabelElement) return takesText(element.control);
    if (element instanceof HTMLInputElement) return !NOT_TEXT.includes(element.type);
    return element instanceof HTMLTextAreaElement || (element instanceof HTMLElement && element.isContentEditable);
  }

  /**
   * Chrome opens no list in a tab that is covered, so the input that would have opened it counts too.
   * @param {HTMLSelectElement} select
   * @param {"click" | "key" | undefined} after
   */
  function isOpen(select, after) {
    const isDrawnByPage = select.multiple || select.size > 1 || getComputedStyle(select).appearance === "base-select";
    if (isDrawnByPage) return false;
    if (after === "key" || (after === "click" && select.matches(HOVERED))) return true;
    return CSS.supports("selector(:open)") && select.matches(":open");
  }

  /** @param {HTMLSelectElement} select */
  function optionsOf(select) {
    const options = [];
    for (const option of [...select.options].slice(0, MOST_OPTIONS)) {
      if (option.hidden) continue;
      const label = option.label.slice(0, LONGEST_LABEL).toWellFormed();
      options.push({ index: option.index, label, selected: option.selected, disabled: option.matches(":disabled") });
    }
    return options;
  }

  /** @param {Element} element */
  function announceChange(element) {
    element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {{ after?: "click" | "key" }} cause */
  function describe({ after }) {
    /** @type {Record<string, unknown>} */
    const facts = {};
    const element = focused();
    if (element instanceof HTMLSelectElement && isOpen(element, after)) facts.options = optionsOf(element);
    if (takesText(element)) facts.isTyping = true;
    // A frame does not know where it is in its page.
    if (takesText(element) && window === top) facts.fieldStart = element?.getBoundingClientRect().left;
    const elements = hovered();
    if (elements.some(isHandle)) facts.isOverHandle = true;
    if (elements.some(takesText)) facts.isOverText = true;
    const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
    const isErrorPage = location.protocol === "chrome-error:" || !document.body?.childElementCount;
    if (window === top && navigation?.responseStatus === 401 && isErrorPage) facts.wantsPassword = true;
    return facts;
  }

  /** @param {{ index?: number }} choice with no index, the list only closes */
  function choose({ index }) {
    const select = focused();
    if (!(select instanceof HTMLSelectElement)) return {};
    // This closes Chrome's own list, which would otherwise take the next click.
    select.blur();
    select.focus();
    const option = select.options[index ?? -1];
    if (option && !option.selected && !option.matches(":disabled")) {
      option.selected = true;
      announceChange(select);
    }
    return {};
  }

  /** @param {{ text: string }} pasted */
  function paste({ text }) {
    const element = focused();
    if (!element) return {};
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    const event = new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true, composed: true });
    return element.dispatchEvent(event) ? {} : { isHandled: true };
  }

  /** @param {{ files: { name: string, type: string, data: string }[] }} given */
  function giveFiles({ files }) {
    if (!input) return {};
    const transfer = new DataTransfer();
    for (const { name, type, data } of files) {
      const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
      transfer.items.add(new File([bytes], name, { type }));
    }
    input.files = transfer.files;
    announceChange(input);
    return {};
  }

  return { describe, choose, paste, giveFiles }[operation](argument);
}
