// The API's answers, as far as the pages use them. /openapi.json describes them in full.

/** @typedef {{role: "read" | "admin", agent: string, version: string}} Session */
/** @typedef {{at: string, nodes: Agent[], jobs: Job[]}} Overview */

/**
 * @typedef {object} Agent
 * @property {string} name
 * @property {string} domain
 * @property {"alive" | "draining" | "failed" | "left"} status
 * @property {boolean} leader
 * @property {boolean} voter
 * @property {string} version
 * @property {number} cores
 * @property {number} cpu
 * @property {number} memory
 * @property {string} addr
 * @property {string} api
 * @property {number} failures_per_day
 * @property {number} disk_free_bytes
 * @property {{to: string, rtt_ms: number, bytes_per_s?: number}[]} [links]
 */

/**
 * @typedef {object} Job
 * @property {string} name
 * @property {string} state
 * @property {string} goal
 * @property {string} started
 * @property {number} epoch
 * @property {number} attempt
 * @property {number} rejected
 * @property {number} reliability
 * @property {number} deadline_ms
 * @property {number} read_per_s
 * @property {number} lag_ms
 * @property {"holds" | "misses" | "held-up" | "unmeasured" | "no-deadline" | "at-rest"} verdict
 * @property {string} why
 * @property {{p50: number, p99: number, samples: number}} latency_ms
 * @property {number[]} trend_ms
 * @property {string[]} critical_path
 * @property {Vertex[]} graph
 * @property {{name: string, manual: boolean, misses?: number}[] | null} vertices
 * @property {Task[]} tasks
 * @property {{from: string, to: string, tuples_per_s: number, bytes_per_s: number, hop_ms: number}[]} [edges]
 * @property {{nodes: string[], shards: number, short: number}} copies
 * @property {{reason: string, phase: string, copied: number, moving: number}} [move]
 */

/** @typedef {{name: string, type: string, inputs: string[], backlog: number, copies: Record<string, number>}} Vertex */
/** @typedef {{vertex: string, index: number, node: string, shards: number, load?: Load}} Task */
/** @typedef {Record<"in_per_s" | "out_per_s" | "busy" | "blocked" | "queue_wait_ms" | "state_bytes", number>} Load */
/** @typedef {{at: string, p50_ms: number, p99_ms: number}} Point */
/** @typedef {{id: string, vertex: string, cause: string, origin: string, raw: string}} Reject */
/** @typedef {{id: number, after: number}} Ticket */

/**
 * @typedef {object} LogEvent
 * @property {number} index
 * @property {string} at
 * @property {string} [job]
 * @property {string} kind
 * @property {string} text
 * @property {number} [subject]
 * @property {number} bytes
 * @property {number} duration_ms
 * @property {number} pause_ms
 */

/**
 * @typedef {object} Receipt
 * @property {string} name
 * @property {boolean} created
 * @property {boolean} unchanged
 * @property {{vertex: string, action: string, why?: string}[]} fates
 * @property {Ticket} move
 * @property {string[]} warnings
 */

/** @typedef {import("./lib/preact.js").ComponentChildren} Content */

export {};
