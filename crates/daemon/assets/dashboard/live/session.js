// The live view's link to its lease: connecting and connecting again, the tab that is shown, and who has control.

import { sentence, viewUrl } from "../api.js";
import { state, update } from "../state.js";
import { Connection } from "./connection.js";
import { clearPicture, showFrame } from "./picture.js";

/** @import { Live } from "../state.js" */
/** @import { CdpEvent, Reply } from "./connection.js" */

const RECONNECT_AFTER = 1000;
const REFILM_AFTER = 250;
const PULSE = 2000;
/** A network that has gone does not close a socket. */
const LONGEST_SILENCE = 7000;
const SCREENCAST = { format: "jpeg", quality: 80, maxWidth: 1920, maxHeight: 1920 };

/** By this the daemon knows the view again after a break in its connection. */
const VIEW_NAME = crypto.getRandomValues(new Uint32Array(4)).join();

/** @type {Connection | undefined} */
let connection;
/** The CDP session on the tab that is shown. */
let tabSession = "";

/**
 * @param {import("../types.js").Lease} lease
 * @param {string} [tab] by default, the one that asked or else the agent's present one
 */
export function openLive(lease, tab) {
  closeLive();
  /** @type {Live} */
  const live = {
    lease,
    firstAsk: lease.ask?.message,
    link: "connecting",
    tabs: new Map(),
    tab: tab ?? lease.ask?.tab ?? lease.pages.find((page) => page.present)?.id,
    hasPicture: false,
    hasCrashed: false,
    wantsPassword: false,
    holder: "agent",
    mustClick: false,
    wantsControl: Boolean(lease.ask && !lease.ask.is_consent),
    question: null,
    lastSignIn: null,
    scale: null,
    message: "",
  };
  update(state, { live });
  connect(live);
}

export function closeLive() {
  void send("Tabmux.giveBack");
  disconnect();
  clearPicture();
  update(state, { live: null });
}

/**
 * Leaves the view open, to say why it shows nothing more.
 * @param {Live} live
 * @param {string} message
 */
export function endLive(live, message) {
  disconnect();
  update(live, { link: "ended", holder: "agent", wantsControl: false, question: null, message });
}

export function hasControl() {
  return state.live?.holder === "this view";
}

/**
 * @param {Live} live
 * @param {boolean} wanted
 */
export async function setControl(live, wanted) {
  update(live, { wantsControl: wanted, mustClick: false });
  const { error } = await send(wanted ? "Tabmux.takeControl" : "Tabmux.giveBack", { view: VIEW_NAME });
  if (error) update(live, { message: sentence(error.message) });
}

/**
 * @param {string} method
 * @param {object} [params]
 * @param {string} [sessionId]
 * @returns {Promise<Reply>}
 */
export async function send(method, params, sessionId) {
  return connection?.send(method, params, sessionId) ?? { error: { message: "the view is not connected" } };
}

/**
 * @param {string} method
 * @param {object} [params]
 * @returns {Promise<Reply>}
 */
export async function sendToTab(method, params) {
  if (!tabSession) return { error: { message: "no tab is shown" } };
  return send(method, params, tabSession);
}

/**
 * @param {Live} live
 * @param {string | undefined} tab
 */
export async function showTab(live, tab) {
  if (tabSession) void send("Target.detachFromTarget", { sessionId: tabSession });
  tabSession = "";
  if (tab !== live.tab) clearPicture();
  update(live, { tab, question: null, hasCrashed: false, wantsPassword: false });
  if (!tab) return;
  const { result } = await send("Target.attachToTarget", { targetId: tab, flatten: true });
  if (!result) return;
  if (state.live !== live || live.tab !== tab || tabSession) {
    void send("Target.detachFromTarget", { sessionId: result.sessionId });
    return;
  }
  tabSession = result.sessionId;
  await film(live);
}

/** Call once, at the start. */
export function keepLinkAlive() {
  setInterval(pulse, PULSE);
  addEventListener("pagehide", () => void send("Tabmux.giveBack"));
  document.addEventListener("visibilitychange", () => {
    // A hidden page's timers hardly run, so its silence means nothing.
    if (connection) connection.lastHeard = Date.now();
    if (state.live) void film(state.live);
  });
}

/** @param {Live} live */
function connect(live) {
  connection = new Connection(viewUrl(live.lease.id), {
    onOpen: () => void begin(live),
    onEvent: (event) => hear(live, event),
    onLoss: (reason) => reconnect(live, reason),
  });
}

function disconnect() {
  connection?.close();
  connection = undefined;
  tabSession = "";
}

/**
 * @param {Live} live
 * @param {string} reason the daemon's, if it closed the connection
 */
function reconnect(live, reason) {
  disconnect();
  const message = reason ? sentence(reason) : live.message;
  update(live, { link: "lost", mustClick: live.mustClick || hasControl(), holder: "agent", question: null, message });
  setTimeout(() => {
    if (state.live === live && live.link === "lost" && !connection) connect(live);
  }, RECONNECT_AFTER);
}

/** @param {Live} live */
async function begin(live) {
  live.tabs.clear();
  await send("Target.setDiscoverTargets", { discover: true, filter: [{ type: "page" }] });
  const { result } = await send("Tabmux.getControl");
  if (!result) return;
  const hasLostTab = live.tab !== undefined && !live.tabs.has(live.tab);
  update(live, { link: "open", holder: result.holder, message: hasLostTab ? "The tab that was shown is gone." : "" });
  if (hasLostTab && live.hasPicture) update(live, { wantsControl: false });
  if (live.wantsControl) void (live.mustClick ? resumeControl(live) : setControl(live, true));
  await showTab(live, live.tabs.has(live.tab ?? "") ? live.tab : [...live.tabs.keys()].at(-1));
}

/** @param {Live} live */
async function resumeControl(live) {
  const { result, error } = await send("Tabmux.takeControl", { view: VIEW_NAME, resume: true });
  if (result?.isUnbroken) update(live, { mustClick: false });
  if (error && live.link === "open") update(live, { wantsControl: false });
}

function pulse() {
  const { live } = state;
  if (!live || !connection) return;
  if (connection.isSending) connection.lastHeard = Date.now();
  if (!document.hidden && Date.now() - connection.lastHeard > LONGEST_SILENCE) {
    reconnect(live, "");
    return;
  }
  // Chrome tells of a new title only when it is asked.
  void send("Target.getTargets");
  if (!live.hasPicture || live.hasCrashed) void film(live);
}

/** @param {Live} live */
async function film(live) {
  const session = tabSession;
  if (!session) return;
  void sendToTab("Page.stopScreencast");
  if (document.hidden) return;
  const { error } = await sendToTab("Page.startScreencast", SCREENCAST);
  if (session !== tabSession) return;
  const hasCrashed = error?.message.startsWith("Target crashed") ?? false;
  update(live, { hasCrashed });
  // Chrome refuses while the page is between two documents.
  if (error && !hasCrashed) setTimeout(() => session === tabSession && film(live), REFILM_AFTER);
}

/**
 * @param {Live} live
 * @param {CdpEvent} event
 */
function hear(live, { method, params, sessionId }) {
  if (sessionId && sessionId !== tabSession) return;
  switch (method) {
    case "Page.screencastFrame":
      showFrame(live, params.data, params.metadata);
      void sendToTab("Page.screencastFrameAck", { sessionId: params.sessionId });
      break;
    case "Page.javascriptDialogOpening":
      update(live, { question: { ...params, kind: "dialog" } });
      break;
    case "Page.javascriptDialogClosed":
      if (live.question?.kind === "dialog") update(live, { question: null });
      break;
    case "Tabmux.passwordWanted":
      onPasswordWanted(live, params);
      break;
    case "Tabmux.filesWanted":
      update(live, { question: { kind: "files", multiple: params.multiple } });
      break;
    case "Tabmux.controlChanged":
      onControlChanged(live, params.holder);
      break;
    case "Target.targetCreated":
      onTabOpened(live, params.targetInfo);
      break;
    case "Target.targetInfoChanged":
      live.tabs.set(params.targetInfo.targetId, params.targetInfo);
      update();
      break;
    case "Target.targetCrashed":
      if (params.targetId === live.tab) update(live, { hasCrashed: true, question: null });
      break;
    case "Target.targetDestroyed":
      onTabClosed(live, params.targetId);
      break;
  }
}

/**
 * @param {Live} live
 * @param {{ targetId: string, origin: string }} challenge
 */
function onPasswordWanted(live, { targetId, origin }) {
  // Another tab's prompt would take the keys that the person means for this one.
  if (targetId !== live.tab) {
    void send("Tabmux.givePassword");
    return;
  }
  // Chrome remembers a password that works, so a site that asks again has refused the last.
  const refusedName = live.lastSignIn?.origin === origin ? live.lastSignIn.username : undefined;
  update(live, { question: { kind: "password", origin, refusedName } });
}

/**
 * @param {Live} live
 * @param {Live["holder"]} holder
 */
function onControlChanged(live, holder) {
  if (holder === "this view") {
    update(live, { holder, message: "" });
    return;
  }
  if (live.question?.kind !== "dialog") update(live, { question: null });
  update(live, { holder, wantsControl: false });
}

/**
 * @param {Live} live
 * @param {{ targetId: string, title: string, url: string, openerId?: string }} tab
 */
function onTabOpened(live, tab) {
  live.tabs.set(tab.targetId, tab);
  update();
  if (live.link !== "open") return;
  // A login often goes on in a popup. Any other tab must not take the keyboard from under the person's hands.
  const isOwnPopup = hasControl() && tab.openerId === live.tab;
  if (isOwnPopup || !live.tab) void showTab(live, tab.targetId);
}

/**
 * @param {Live} live
 * @param {string} tab
 */
function onTabClosed(live, tab) {
  const opener = live.tabs.get(tab)?.openerId ?? "";
  live.tabs.delete(tab);
  update();
  if (tab === live.tab) void showTab(live, live.tabs.has(opener) ? opener : [...live.tabs.keys()].at(-1));
}
