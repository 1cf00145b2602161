// The line to the daemon, by native messaging. Each message is CDP-shaped JSON, cut into strings that start with "+"
// if more follows and with "." if not.

const HOST = "tabmux.host";
const PIECE = 4 << 20;
const MOST_MISSED = 5000;

/** @typedef {{ id: number, method: string, params: any, sessionId?: string }} Command */

/** @type {chrome.runtime.Port | undefined} */
let port;
/**
 * The pages' events that no daemon has heard, or `null` while one listens.
 * @type {object[] | null}
 */
let missed = [];

/** @param {object} message */
export function send(message) {
  const text = JSON.stringify(message);
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + PIECE;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    // oxlint-disable-next-line unicorn/require-post-message-target-origin
    port?.postMessage((end < text.length ? "+" : ".") + text.slice(start, end));
  }
}

/**
 * News that the next `Tabmux.tabs` would repeat, and so is not kept.
 * @param {string} method
 * @param {object} params
 */
export function tell(method, params) {
  if (!missed) send({ method, params });
}

/**
 * @param {string} method
 * @param {object | undefined} params
 * @param {string} sessionId
 */
export function pass(method, params, sessionId) {
  const event = { method, params: params ?? {}, sessionId };
  if (!missed) send(event);
  else if (missed.length <= MOST_MISSED) missed.push(event);
}

/** Whether events have been dropped, so that every tab must be attached afresh. */
export const hasGaps = () => (missed?.length ?? 0) > MOST_MISSED;

export function pause() {
  missed ??= [];
}

export function resume() {
  if (!hasGaps()) missed?.forEach(send);
  missed = null;
}

/** @param {(command: Command) => void} onCommand */
export function connect(onCommand) {
  if (port) return;
  let text = "";
  port = chrome.runtime.connectNative(HOST);
  port.onMessage.addListener((/** @type {string} */ piece) => {
    text += piece.slice(1);
    if (piece.startsWith("+")) return;
    const whole = text;
    text = "";
    onCommand(JSON.parse(whole));
  });
  port.onDisconnect.addListener(() => {
    console.info("tabmux is not connected; `tabmux doctor` says why.", chrome.runtime.lastError?.message);
    port = undefined;
    pause();
  });
}
