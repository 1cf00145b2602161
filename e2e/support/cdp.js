// A bare CDP client, for saying what no stock client would.

import { once } from "node:events";
import { WebSocket } from "ws";
import { until } from "./sandbox.js";

/** @typedef {{ id?: number, method?: string, sessionId?: string, params?: any, result?: any, error?: any }} Message */

export class Cdp {
  /**
   * Everything received.
   * @type {Message[]}
   */
  heard = [];
  #lastId = 0;
  /** @type {Map<number, (reply: Message) => void>} */
  #waiting = new Map();

  /** @param {WebSocket} socket */
  constructor(socket) {
    this.socket = socket;
    /** @type {Promise<{ code: number, reason: string }>} */
    this.closed = new Promise((resolve) => {
      socket.on("close", (code, reason) => {
        for (const answer of this.#waiting.values()) answer({ error: { message: `closed: ${reason}` } });
        resolve({ code, reason: String(reason) });
      });
    });
    socket.on("error", () => {});
    socket.on("message", (data) => {
      const message = JSON.parse(String(data));
      this.heard.push(message);
      this.#waiting.get(message.id)?.(message);
      this.#waiting.delete(message.id);
    });
  }

  /**
   * @param {{ defer(cleanup: () => unknown): void }} owner
   * @param {string} url
   */
  static async connect(owner, url) {
    const socket = new WebSocket(url, { maxPayload: 256 << 20, perMessageDeflate: false });
    const cdp = new Cdp(socket);
    await once(socket, "open");
    owner.defer(() => socket.terminate());
    return cdp;
  }

  /**
   * Gives the whole reply, error or not.
   * @param {string} method
   * @param {object} [params]
   * @param {string} [sessionId]
   * @returns {Promise<Message>}
   */
  attempt(method, params = {}, sessionId) {
    const id = ++this.#lastId;
    return new Promise((resolve) => {
      this.#waiting.set(id, resolve);
      this.socket.send(JSON.stringify({ id, method, params, sessionId }), (error) => error && resolve({ error }));
    });
  }

  /**
   * @param {string} method
   * @param {object} [params]
   * @param {string} [sessionId]
   */
  async send(method, params, sessionId) {
    const { result, error } = await this.attempt(method, params, sessionId);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  /**
   * The params of the first such event, past or future.
   * @param {string} method
   * @param {(params: any, sessionId?: string) => unknown} [matches]
   */
  async event(method, matches = () => true) {
    const found = () => this.heard.find((heard) => heard.method === method && matches(heard.params, heard.sessionId));
    return (await until(`${method} arrives`, found)).params;
  }

  /**
   * @param {string} [type]
   * @returns {Promise<any[]>}
   */
  async targets(type = "page") {
    return (await this.send("Target.getTargets", { filter: [{ type }] })).targetInfos;
  }

  /**
   * @param {string} targetId
   * @returns {Promise<string>}
   */
  async attach(targetId) {
    return (await this.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
  }

  /**
   * Opens a tab and loads the page.
   * @param {string} url
   * @param {object} [params] more for Target.createTarget
   */
  async open(url, params = {}) {
    const { targetId } = await this.send("Target.createTarget", { url: "about:blank", ...params });
    return this.load(targetId, url);
  }

  /**
   * @param {string} targetId
   * @param {string} url
   */
  async load(targetId, url) {
    const session = await this.attach(targetId);
    await this.send("Page.navigate", { url }, session);
    await this.evaluate(session, `document.readyState == "complete" || new Promise((done) => (onload = () => done()))`);
    return { targetId, session };
  }

  /**
   * @param {string | undefined} session
   * @param {string} expression
   */
  async evaluate(session, expression) {
    const params = { expression, awaitPromise: true, returnByValue: true, userGesture: true };
    const { result, exceptionDetails } = await this.send("Runtime.evaluate", params, session);
    if (exceptionDetails) throw new Error(result.description);
    return result.value;
  }

  /**
   * A real click in the middle of an element.
   * @param {string | undefined} session
   * @param {string} selector
   * @param {number} [modifiers]
   */
  async click(session, selector, modifiers = 0) {
    const box = await this.evaluate(session, `document.querySelector("${selector}").getBoundingClientRect().toJSON()`);
    const at = { x: box.x + Math.min(box.width / 2, 20), y: box.y + Math.min(box.height / 2, 20) };
    for (const type of ["mousePressed", "mouseReleased"]) {
      await this.send("Input.dispatchMouseEvent", { type, ...at, button: "left", clickCount: 1, modifiers }, session);
    }
  }
}
