// The service worker: takes the daemon's commands and Chrome's events to where they are dealt with.

import { cookiesOf } from "./cookies.js";
import { call, gates, messageOf, reasons, reattach, targetInfo } from "./debugging.js";
import * as downloads from "./downloads.js";
import { create, describe, find, followGroup, forget, part, take } from "./ownership.js";
import { adopt, followDialog, noteActive, noteFocus, survey } from "./popups.js";
import { connect, hasGaps, pass, pause, resume, send, tell } from "./port.js";
import { byTabId, load, tabs } from "./registry.js";

const PROTOCOL = 1;

const ready = Promise.all([load(), survey()]);
/** Counts daemons, so that none gets the answer to another's question. */
let epoch = 0;

/** A sandboxed extension is no secure context, and has no `randomUUID`. */
const random = () => crypto.getRandomValues(new Uint32Array(4)).reduce((text, word) => text + word.toString(16), "");

/** @param {string} targetId */
function own(targetId) {
  const tab = tabs.get(targetId);
  if (!tab) throw new Error("No target with given id found among the tabs that tabmux has");
  return tab;
}

/** @type {Record<string, (params: any) => Promise<unknown>>} */
const COMMANDS = {
  async "Tabmux.hello"() {
    epoch++;
    pause();
    const { profile = random() } = await chrome.storage.local.get("profile");
    // An extension cannot tell which profile it is in. The daemon finds out by looking for this on disk.
    const mark = random();
    await chrome.storage.local.set({ profile, mark });
    send({ method: "Tabmux.hello", params: { protocol: PROTOCOL, build: chrome.runtime.getManifest().version_name, profile, mark } });
  },
  async "Tabmux.sync"() {
    const live = async (/** @type {number} */ tabId) => (hasGaps() ? undefined : targetInfo(tabId).catch(() => undefined));
    // A page that is busy, or shows a dialog, does not hold this up: the browser itself answers.
    const all = await Promise.allSettled([...tabs.values()].map(async (tab) => describe(tab, await live(tab.tabId))));
    send({ method: "Tabmux.tabs", params: { tabs: all.flatMap((it) => (it.status === "fulfilled" ? [it.value] : [])) } });
    resume();
  },
  "Tabmux.attach": async ({ targetId, settings }) => reattach(own(targetId), settings),
  "Tabmux.find": async (request) => ({ url: (await find(request.part))?.url }),
  async "Tabmux.claim"(request) {
    const tab = await find(request.part);
    if (!tab || tab.url !== request.url) throw new Error("the tab has moved on");
    return take(tab, request, { lent: true });
  },
  "Tabmux.release": async ({ targetId }) => part(own(targetId), false),
  "Tabmux.cookies": async ({ sites }) => ({ cookies: await cookiesOf(sites) }),
  "Tabmux.reload": async () => chrome.runtime.reload(),
  "Target.createTarget": create,
  "Target.closeTarget": async ({ targetId }) => part(own(targetId), true).then(() => ({ success: true })),
  async "Browser.getWindowForTarget"({ targetId }) {
    const { width, height } = await chrome.windows.get((await chrome.tabs.get(own(targetId).tabId)).windowId);
    return { windowId: 1, bounds: { left: 0, top: 0, width, height, windowState: "normal" } };
  },
  async "Browser.getVersion"() {
    const { userAgent } = navigator;
    return { protocolVersion: "1.3", product: /Chrome\/\S+/.exec(userAgent)?.[0], revision: "", userAgent, jsVersion: "" };
  },
};

/** @param {import("./port.js").Command} command */
async function carryOut({ method, params, sessionId }) {
  if (!sessionId) {
    if (Object.hasOwn(COMMANDS, method)) return COMMANDS[method](params);
    throw new Error(`tabmux: ${method} is not possible through the extension; a browser of tabmux's own serves it`);
  }
  const [targetId, child] = sessionId.split("/");
  const tab = own(targetId);
  await gates.get(targetId);
  return call(tab, child, method, params);
}

/** @param {import("./port.js").Command} command */
async function answer(command) {
  await ready;
  const { id } = command;
  const [asked, reply] = [epoch, await carryOut(command).then((result) => ({ id, result: result ?? {} }), (error) => ({ id, error: asCdp(error) }))];
  if (id && asked === epoch) send(reply);
  else if ("error" in reply) console.info(command.method, reply.error.message);
}

/** @param {unknown} error */
function asCdp(error) {
  const message = messageOf(error);
  return message.startsWith("{") ? JSON.parse(message) : { code: -32000, message };
}

/**
 * A listener that waits until the registry is loaded.
 * @template {unknown[]} A
 * @param {(...args: A) => unknown} listener
 * @returns {(...args: A) => void}
 */
const whenReady = (listener) => (...args) => void ready.then(() => listener(...args)).catch(console.info);

chrome.debugger.onEvent.addListener(whenReady(({ tabId, sessionId }, method, /** @type {any} */ params) => {
  const tab = byTabId(tabId);
  if (!tab) return;
  pass(method, params, sessionId ?? tab.targetId);
  followDialog(tab.tabId, method, params);
  if (method === "Page.downloadWillBegin") downloads.begin(params);
  if (method === "Page.downloadProgress") void downloads.progress(params);
}));

chrome.debugger.onDetach.addListener(whenReady(({ tabId }, reason) => {
  const [tab, cancelled] = [byTabId(tabId), reason === "canceled_by_user"];
  if (!tab) return;
  const why = cancelled ? "the person cancelled Chrome's debugging bar" : "the tab was closed, or shows a frame of another extension";
  reasons.set(tab.targetId, `Chrome ended this call: ${why}`);
  tell("Tabmux.detached", { targetId: tab.targetId, retry: !cancelled });
}));

chrome.tabs.onRemoved.addListener(whenReady((tabId) => {
  const tab = byTabId(tabId);
  if (tab) forget(tab);
}));

chrome.tabs.onUpdated.addListener(whenReady((tabId, change, { url, title }) => {
  const tab = byTabId(tabId);
  if (tab && (change.url || change.title)) tell("Tabmux.moved", { targetId: tab.targetId, url, title });
  if (change.groupId !== undefined && tabs.size) followGroup(tabId);
}));

chrome.action.onClicked.addListener(whenReady(() => {
  tell("Tabmux.dismissed", {});
  for (const tab of tabs.values()) void part(tab, true);
}));

chrome.tabs.onActivated.addListener(whenReady(noteActive));
chrome.windows.onFocusChanged.addListener(whenReady(noteFocus));
chrome.webNavigation.onCreatedNavigationTarget.addListener(whenReady(adopt));

// The port keeps this worker alive. If either ends, these bring them back well within the daemon's grace.
chrome.alarms.onAlarm.addListener(() => connect(answer));
chrome.runtime.onStartup.addListener(() => connect(answer));
void chrome.alarms.create("connect", { periodInMinutes: 5 / 60 });
void chrome.action.setBadgeBackgroundColor({ color: "#00707a" });
connect(answer);
