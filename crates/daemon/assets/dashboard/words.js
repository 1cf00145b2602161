// Times, counts and events, in plain words.

/** @import { EventRow } from "./types.js" */

/** @param {string | number} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
}

/** @param {string} time */
export function dateAndClock(time) {
  return `${new Date(time).toLocaleDateString([], { month: "short", day: "numeric" })}, ${clock(time)}`;
}

/** @param {number} seconds */
export function ago(seconds) {
  if (seconds < 5) return "now";
  if (seconds < 120) return `${seconds} s ago`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min ago`;
  return `${Math.round(seconds / 3600)} h ago`;
}

/**
 * @param {number} number
 * @param {string} thing
 */
export function count(number, thing) {
  return `${number} ${thing}${number === 1 ? "" : "s"}`;
}

/** @param {unknown[]} parts those that are empty are left out */
export function dotted(parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @type {Record<string, string>} */
const ENDS = {
  down: "Gave up its lease.",
  "owner-gone": "Its lease ended, since the agent or command exited.",
  idle: "Its lease ended, since it was unused for too long.",
  closed: "Its lease ended, since its client closed the browser or left.",
  refused: "Its request for a lease failed.",
  revoked: "Its lease ended, since its token was revoked.",
  terminated: "Its lease ended, since its browser was closed.",
  person: "You stopped it with the extension's button.",
  blocked: "You stopped it by blocking its session.",
  old: "Its lease ended, since its browser was too old.",
  stop: "Its lease ended, since tabmux was stopped.",
  "link-gone": "Its lease ended, since its link stayed down.",
  "link-changed": "Its lease ended, since its link came back as another.",
  "fence-lost": "Its lease ended, since its fence could not be raised again.",
};

/** @type {Record<string, string>} */
const BROWSER_STOPS = {
  exited: "Quit or stopped answering.",
  "last-lease": "Closed with its last lease.",
  unused: "Closed, since nobody was using it.",
  down: "Closed on request.",
  gc: "Closed by tabmux gc.",
  room: "Closed to make room for another.",
  replaced: "Closed, to be started in another way.",
  "sign-in": "Closed, so that you could sign in.",
  terminated: "Closed on request.",
  stop: "Closed, since tabmux was stopped.",
};

/** @type {Record<string, string>} */
const DAEMON_STOPS = {
  stop: "Stopped on request.",
  signal: "Stopped by the system.",
  idle: "Stopped, since it had nothing to do.",
  upgrade: "Made way for a newer version.",
};

/** @type {Record<string, string>} */
const ASK_ENDS = {
  done: "You answered its ask with Done.",
  declined: "You declined its ask.",
  timeout: "Nobody answered its ask in time.",
  withdrawn: "Withdrew its ask.",
};

/** @type {Record<string, (row: EventRow) => string | undefined>} */
const EVENTS = {
  "daemon-start": (row) => `Started, in version ${row.version}.`,
  "daemon-stop": (row) => DAEMON_STOPS[row.reason],
  gc: (row) => `Removed ${count(row.leftovers, "folder")} that an earlier run had left.`,
  "row-restored": () => "Mended a damaged part of its state file.",
  "row-set-aside": () => "Set aside a damaged part of its state file.",
  "browser-start": () => "Started.",
  "browser-fail": (row) => `Could not start: ${row.reason}`,
  "browser-adopt": () => "Went on running through a restart of tabmux.",
  "browser-stop": (row) => BROWSER_STOPS[row.reason],
  "browser-recover": () => "Dropped its clients after a fault in tabmux, and kept its tabs.",
  "profile-delete": () => "Its profile was deleted.",
  "sign-in": () => "Opened for you to sign in.",
  "mine-connect": () => "Your own Chrome connected.",
  "mine-denied": () => "Your own Chrome refused the connection.",
  refusal: (row) => `Was refused: ${row.reason}`,
  "lease-start": (row) => `Took a lease on browser ${row.browser}${row.only ? `, fenced to ${row.only.join(", ")}` : ""}.`,
  "lease-move": () => "Moved to a Chrome of its own.",
  "lease-end": (row) => (row.by_person && row.reason === "down" ? "You stopped it." : ENDS[row.reason]),
  "session-block": () => "You blocked it from new leases.",
  "session-unblock": () => "You unblocked it.",
  unmanaged: (row) => `Started ${row.program} outside tabmux.`,
  disconnect: (row) => `Lost a connection: ${row.reason}`,
  stall: (row) => `Is waiting: ${row.reason}`,
  blocked: (row) => `Was kept from ${row.host}${row.port ? `:${row.port}` : ""}.`,
  allow: (row) => `May now reach ${row.hosts.join(", ")}.`,
  login: (row) => `Got your login of ${row.site}, from ${row.source}.`,
  "login-fail": (row) => `Lacks a login: ${row.reason}`,
  "login-save": (row) => `Its login was saved as ${row.name}.`,
  "login-forget": (row) => `Forgot the saved login ${row.name}.`,
  "proxy-fail": (row) => `Its proxy failed: ${row.reason}`,
  "port-lost": (row) => `Lost its port: ${row.reason}`,
  "download-fail": (row) => `A download failed: ${row.reason}`,
  ask: () => "Asked for your help.",
  "ask-end": (row) => ASK_ENDS[row.outcome],
  "token-create": (row) => `Made the token ${row.name}.`,
  "token-revoke": (row) => `Revoked the token ${row.name}.`,
  "link-up": (row) => `The link ${row.link} came up.`,
  "link-down": (row) => `The link ${row.link} went down.`,
  "base-build": () => "Built the base profile for accounts.",
  pair: (row) => `Paired the account ${row.account}.`,
  "identity-seed": (row) => `Copied the login of the account ${row.account}.`,
  "identity-login": (row) => `The account ${row.account} signed in.`,
  "identity-refresh": (row) => `Refreshed the login of the account ${row.account}.`,
  "identity-stale": (row) => `The account ${row.account} is signed out.`,
};

/**
 * Other tools append rows too, and those get their own names.
 * @param {EventRow} row
 */
export function describeEvent(row) {
  const words = Object.hasOwn(EVENTS, row.event) ? EVENTS[row.event](row) : undefined;
  return words ?? dotted([row.event, row.reason]);
}
