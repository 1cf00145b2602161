// A scripted model, which speaks enough of Anthropic's, OpenAI's and Google's APIs for their agent hosts.
//
// Each agent has a script, named in its first message as "ROLE:name". The model gives the script's next step each time
// that the agent asks, and says "Finished." after the last.

import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";

/**
 * @typedef {{ name: string, input: Record<string, unknown>, namespace?: string }} Call
 * @typedef {Call[] | ((results: string[]) => Call[] | Promise<Call[]>)} Step
 * @typedef {{ results: string[], request: any }} Transcript what an agent's tools have returned, and its last request
 * @typedef {(response: http.ServerResponse, calls: Call[]) => void} Reply
 */

let lastId = 0;

export class Model {
  /** @type {Record<string, Step[]>} */
  scripts = {};
  /** @type {Record<string, Transcript>} */
  transcripts = {};
  /**
   * What steps have thrown.
   * @type {unknown[]}
   */
  failures = [];
  url = "";

  /** @param {{ defer(cleanup: () => unknown): void }} owner */
  static async start(owner) {
    const model = new Model();
    const server = http.createServer((request, response) => model.#serve(request, response)).listen(0, "127.0.0.1");
    await once(server, "listening");
    owner.defer(() => server.close().closeAllConnections());
    model.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
    return model;
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  async #serve(request, response) {
    const api = APIS.find(({ path }) => path.test(request.url ?? ""));
    if (!api || request.method !== "POST") {
      response.writeHead(404).end();
      return;
    }
    const body = await json(request);
    const { prompts, results } = api.read(body);
    // A subagent may be given its parent's messages before its own.
    const role = [...JSON.stringify(prompts).matchAll(/ROLE:(\w+)/g)].at(-1)?.[1];
    const hasTools = Boolean(/** @type {any} */ (body).tools?.length);
    const calls = role && hasTools ? await this.#nextCalls(role, results, body) : [];
    response.writeHead(200, { "content-type": "text/event-stream" });
    api.reply(response, calls);
    response.end();
  }

  /**
   * @param {string} role
   * @param {string[]} results
   * @param {unknown} request
   * @returns {Promise<Call[]>}
   */
  async #nextCalls(role, results, request) {
    this.transcripts[role] = { results, request };
    const step = this.scripts[role]?.shift() ?? [];
    try {
      return typeof step === "function" ? await step(results) : step;
    } catch (error) {
      this.failures.push(error);
      return [];
    }
  }
}

/**
 * @param {http.ServerResponse} response
 * @param {string} type
 * @param {Record<string, unknown>} fields
 */
function sendEvent(response, type, fields) {
  response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
}

/** @param {unknown} content */
function asText(content) {
  if (typeof content === "string") return content;
  if (Array.isArray(content)) return content.map((part) => part.text ?? `[${part.type}]`).join("\n");
  return JSON.stringify(content);
}

/** @param {any} body */
function readAnthropic(body) {
  const parts = body.messages.flatMap((/** @type {any} */ message) => message.content);
  const results = parts.filter((/** @type {any} */ part) => part.type === "tool_result");
  return { prompts: body.messages[0], results: results.map((/** @type {any} */ part) => asText(part.content)) };
}

/** @type {Reply} */
function replyAsAnthropic(response, calls) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: `msg_${++lastId}`, type: "message", role: "assistant", model: "scripted", content: [], usage };
  sendEvent(response, "message_start", { message });
  const blocks = [];
  for (const { name, input } of calls) {
    const delta = { type: "input_json_delta", partial_json: JSON.stringify(input) };
    blocks.push({ start: { type: "tool_use", id: `toolu_${++lastId}`, name, input: {} }, delta });
  }
  if (calls.length === 0) blocks.push({ start: { type: "text", text: "" }, delta: { type: "text_delta", text: "Finished." } });
  for (const [index, { start, delta }] of blocks.entries()) {
    sendEvent(response, "content_block_start", { index, content_block: start });
    sendEvent(response, "content_block_delta", { index, delta });
    sendEvent(response, "content_block_stop", { index });
  }
  sendEvent(response, "message_delta", { delta: { stop_reason: calls.length > 0 ? "tool_use" : "end_turn" }, usage });
  sendEvent(response, "message_stop", {});
}

/** @param {any} body */
function readOpenAi(body) {
  const prompts = body.input.filter((/** @type {any} */ item) => item.role === "user");
  const results = body.input.filter((/** @type {any} */ item) => item.type === "function_call_output");
  return { prompts, results: results.map((/** @type {any} */ item) => asText(item.output)) };
}

/** @type {Reply} */
function replyAsOpenAi(response, calls) {
  const id = `resp_${++lastId}`;
  sendEvent(response, "response.created", { response: { id } });
  for (const { name, input, namespace } of calls) {
    const item = { type: "function_call", call_id: `call_${++lastId}`, name, namespace, arguments: JSON.stringify(input) };
    sendEvent(response, "response.output_item.done", { item });
  }
  if (calls.length === 0) {
    const item = { type: "message", role: "assistant", id: `msg_${++lastId}`, content: [{ type: "output_text", text: "Finished." }] };
    sendEvent(response, "response.output_item.done", { item });
  }
  sendEvent(response, "response.completed", { response: { id } });
}

/** @param {any} body */
function readGoogle(body) {
  const fromUser = body.contents.filter((/** @type {any} */ content) => content.role === "user");
  const parts = fromUser.flatMap((/** @type {any} */ content) => content.parts);
  const results = parts.filter((/** @type {any} */ part) => part.functionResponse);
  return {
    prompts: parts.filter((/** @type {any} */ part) => part.text),
    results: results.map((/** @type {any} */ { functionResponse: { response } }) => asText(response.output ?? response.error)),
  };
}

/** @type {Reply} */
function replyAsGoogle(response, calls) {
  const parts = calls.length > 0 ? calls.map(({ name, input }) => ({ functionCall: { name, args: input } })) : [{ text: "Finished." }];
  const candidates = [{ content: { role: "model", parts }, finishReason: "STOP" }];
  response.write(`data: ${JSON.stringify({ candidates })}\n\n`);
}

const APIS = [
  { path: /^\/v1\/messages(\?|$)/, read: readAnthropic, reply: replyAsAnthropic },
  { path: /^\/v1\/responses$/, read: readOpenAi, reply: replyAsOpenAi },
  { path: /:streamGenerateContent/, read: readGoogle, reply: replyAsGoogle },
];
