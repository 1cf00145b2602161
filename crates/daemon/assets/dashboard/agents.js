// An agent is what a person thinks of as one: a lease, with the launches that are part of it.

import { allLeases } from "./state.js";

/** @import { Lease } from "./types.js" */

/**
 * @typedef {object} Agent
 * @property {Lease} lease
 * @property {Lease[]} leases that one and its launches, oldest first
 */

/** @returns {Agent[]} */
export function allAgents() {
  /** @type {Agent[]} */
  const agents = [];
  for (const lease of allLeases().toSorted((one, other) => one.id - other.id)) {
    const whole = agents.find((agent) => agent.lease.id === lease.part_of);
    if (whole) whole.leases.push(lease);
    else agents.push({ lease, leases: [lease] });
  }
  return agents;
}

/** @param {Agent} agent */
export function tabsOf(agent) {
  return agent.leases.flatMap((lease) => lease.pages.map((page) => ({ lease, page })));
}

/**
 * A short name for whoever has a lease or had one.
 * @param {{ session: string, purpose?: string | null, host?: string | null, folder?: string | null, origin?: string | null }} who
 */
export function nameOf({ session, purpose, host, folder, origin }) {
  if (purpose) return purpose;
  const project = folder?.split(/[\\/]/).findLast(Boolean);
  if (project) return `${host ?? session} in ${project}`;
  if (origin && !origin.startsWith("bare")) return origin;
  return session;
}

/** @param {{ session: string, label?: string | null }} who */
export function sessionOf({ session, label }) {
  return label ? `${session} (${label})` : session;
}

/**
 * @param {string} search words, each of which must be in some text
 * @param {unknown[]} texts
 */
export function matches(search, texts) {
  const all = texts.filter(Boolean).join(" ").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => all.includes(word));
}
