// One WebSocket to a lease's view, which speaks a small part of CDP.

/** @typedef {{ result?: any, error?: { message: string } }} Reply */
/** @typedef {{ method: string, params: any, sessionId?: string }} CdpEvent */

const NOT_CONNECTED = { error: { message: "the view is not connected" } };

export class Connection {
  #socket;
  #lastId = 0;
  /** @type {Map<number, (reply: Reply) => void>} */
  #waiting = new Map();
  #listening = new AbortController();
  /** When a message last came, in milliseconds. */
  lastHeard = Date.now();

  /**
   * @param {URL} url
   * @param {{ onOpen(): void, onEvent(event: CdpEvent): void, onLoss(reason: string): void }} listener
   */
  constructor(url, listener) {
    const options = { signal: this.#listening.signal };
    this.#socket = new WebSocket(url);
    this.#socket.addEventListener("open", listener.onOpen, options);
    this.#socket.addEventListener("close", ({ reason }) => listener.onLoss(reason), options);
    this.#socket.addEventListener("message", ({ data }) => {
      this.lastHeard = Date.now();
      const message = JSON.parse(data);
      if (message.method) listener.onEvent(message);
      this.#waiting.get(message.id)?.(message);
      this.#waiting.delete(message.id);
    }, options);
  }

  /**
   * @param {string} method
   * @param {object} [params]
   * @param {string} [sessionId]
   * @returns {Promise<Reply>}
   */
  async send(method, params = {}, sessionId) {
    if (this.#socket.readyState !== WebSocket.OPEN) return NOT_CONNECTED;
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ id, method, params, sessionId }));
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  /** Whether a large message, such as a file, is still on its way out. */
  get isSending() {
    return this.#socket.readyState === WebSocket.OPEN && this.#socket.bufferedAmount > 64 * 1024;
  }

  /** The listener hears nothing more. */
  close() {
    this.#listening.abort();
    this.#socket.close();
    for (const resolve of this.#waiting.values()) resolve(NOT_CONNECTED);
    this.#waiting.clear();
  }
}
