// What the daemon sends, as far as the dashboard reads it. /api/openapi.json has the rest.

/**
 * @typedef {{ id: string, url: string, title: string, present: boolean,
 *   trouble: "crashed" | "dialog" | "unresponsive" | null }} Page
 *
 * @typedef {{ message: string, expires: string, is_consent: boolean, tab?: string }} Ask
 *
 * @typedef {{ id: number, kind: string, principal: string, session: string, label: string | null,
 *   subagent: { id: string, parent: string } | null, purpose: string | null, origin: string | null,
 *   host: string | null, folder: string | null, owner_pid: number | null, jar: string, sites: string[], only: string[],
 *   expose: number[], expose_all: boolean, blocked: string[], proxy: string | null, record: boolean,
 *   connections: number, idle_seconds: number, controlled: boolean, ask: Ask | null, part_of: number | null,
 *   pages: Page[], memory_mb: number | null }} Lease
 *
 * @typedef {{ name: string, kind: string, pid: number | null, headless: boolean, leases: Lease[] }} Browser
 *
 * @typedef {{ time: string, method: string, ms: number, failed: boolean }} Call
 *
 * @typedef {{ time: string, event: string } & Record<string, any>} EventRow
 *
 * @typedef {{ id: number, time: string, session: string, label: string | null, kind: string, summary: string,
 *   agent_host?: string, folder?: string, purpose?: string, url?: string, pictures?: number[] }} HistoryEntry
 */

// oxlint-disable-next-line unicorn/require-module-specifiers -- This makes the file a module, whose types can be imported.
export {};
