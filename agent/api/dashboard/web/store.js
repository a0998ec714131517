// What the pages show, and the loop that keeps it current.

import { Refusal, get, path, read, sleep, token } from "./api.js";
import { messageOf } from "./format.js";
/** @import { Job, LogEvent, Overview, Point, Reject, Session } from "./types.js" */

const pollInterval = 1000;
const keptEvents = 1000;
const keptHistory = 30 * 60000;
// The leader still adds late samples to points of this age.
const openHistory = 45000;

/**
 * What only a job's own page needs.
 * @typedef {object} Detail
 * @property {string} name
 * @property {string} started tells a job from an earlier one of its name
 * @property {Point[]} points
 * @property {number} step
 * @property {string[]} sentences
 * @property {Reject[]} rejects
 * @property {number} rejected the job's count when the rejects were read
 */

const signedOut = () => ({
  session: /** @type {Session | undefined} */ (undefined),
  overview: /** @type {Overview | undefined} */ (undefined),
  detail: /** @type {Detail | undefined} */ (undefined),
  events: /** @type {LogEvent[]} */ ([]),
  link: /** @type {"live" | "leaderless" | "lost"} */ ("live"),
  /** Why the last token was refused. */
  refusal: "",
  /** Makes the open dialog, afresh at each change. */
  dialog: /** @type {(() => import("./types.js").Content) | undefined} */ (undefined),
  notice: "",
});

export const store = signedOut();
export const changes = new EventTarget();

/** @param {Partial<typeof store>} fields */
export function update(fields) {
  Object.assign(store, fields);
  changes.dispatchEvent(new Event("change"));
}

export const isAdmin = () => store.session?.role === "admin";

/** The fragment is "#/page/name", with an optional "?token=…", or just "#token=…". */
export function route() {
  const [, place = "", query = ""] = location.hash.match(/^#(\/[^?]*)?\??(.*)$/) ?? [];
  const [, page, name = ""] = place.split("/");
  return { place, page: page || "jobs", name, token: new URLSearchParams(query).get("token") };
}

/** @param {string} refusal */
export function signOut(refusal = "") {
  token.set("");
  update({ ...signedOut(), refusal });
}

/** @param {string} given */
export function signIn(given) {
  if (!/^[!-~]+$/.test(given.trim())) return signOut("That is not a token: it has spaces or unusual characters in it.");
  token.set(given.trim());
  update(signedOut());
  void refresh();
}

/** @param {Job} job @returns {Promise<Detail>} */
async function detailOf(job) {
  const { name, started } = job;
  const old = store.detail?.name === name && store.detail.started === started ? store.detail : undefined;
  const newest = Date.parse(old?.points.at(-1)?.at ?? "") || openHistory;
  const rejectsChanged = isAdmin() && job.rejected !== (old?.rejected ?? 0);
  // Each part keeps its last value if it cannot be had, as while a leader is elected.
  const missing = () => undefined;
  /** @type {[{step_ms: number, points: Point[]}?, {sentences: string[]}?, Reject[]?]} */
  const [history, explained, rejects] = await Promise.all([
    get(path`/jobs/${name}/latency?since=${new Date(newest - openHistory).toISOString()}`).catch(missing),
    get(path`/jobs/${name}/explain`).catch(missing),
    rejectsChanged ? get(path`/jobs/${name}/rejects`).catch(missing) : undefined,
  ]);
  const byTime = new Map([...(old?.points ?? []), ...(history?.points ?? [])].map((p) => [Date.parse(p.at), p]));
  return {
    name,
    started,
    points: [...byTime]
      .filter(([at]) => at > newest - keptHistory)
      .sort(([a], [b]) => a - b)
      .map(([, p]) => p),
    step: history?.step_ms ?? old?.step ?? 0,
    sentences: explained?.sentences ?? old?.sentences ?? [],
    rejects: rejects ?? old?.rejects ?? [],
    rejected: rejects ? job.rejected : (old?.rejected ?? 0),
  };
}

async function fetchAll() {
  /** @type {Session} */
  const session = store.session ?? (await get("/session"));
  const after = store.events.at(-1)?.index ?? 0;
  /** @type {[Response, LogEvent[]]} */
  const [response, fresh] = await Promise.all([read("/overview"), get(`/events?after=${after}`)]);
  /** @type {Overview} */
  const overview = await response.json();
  const events = [...store.events.filter((e) => e.index <= after), ...fresh].slice(-keptEvents);
  return { session, overview, events, stale: response.headers.has("Thalweg-Stale") };
}

export async function refresh() {
  const used = token.get();
  if (!used) return;
  try {
    const { stale, ...all } = await fetchAll();
    if (token.get() !== used) return;
    update({ ...all, link: stale ? "leaderless" : "live" });
    const job = all.overview.jobs.find((j) => j.name === route().name);
    const detail = job && (await detailOf(job));
    if (token.get() === used && job?.name === route().name) update({ detail });
  } catch (error) {
    if (token.get() !== used) return;
    if (error instanceof Refusal && error.status === 401) signOut(messageOf(error));
    else update({ link: "lost" });
  }
}

export async function follow() {
  for (; ; await sleep(pollInterval)) {
    if (!document.hidden) await refresh();
  }
}
