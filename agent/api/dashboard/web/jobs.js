// The first page: every job's verdict, with the nodes and the newest events beneath.

import { eventList } from "./events.js";
import { count } from "./format.js";
import { h } from "./lib/preact.js";
import { nodeStrip } from "./nodes.js";
import { isAdmin, store } from "./store.js";
import { isTroubled, verdictBadge, verdictFigures, verdictOf } from "./verdict.js";
import { empty, jobLink, panel } from "./widgets.js";
/** @import { Job, Overview } from "./types.js" */

/** @param {Job} job */
function sparkline({ trend_ms: trend, deadline_ms: deadline }) {
  const [width, height] = [300, 52];
  const top = Math.max(...trend, deadline, 0.001) * 1.1;
  const y = (/** @type {number} */ ms) => height - (ms / top) * (height - 2) - 1;
  const line = trend.map((ms, i) => `${(i * width) / Math.max(trend.length - 1, 1)},${y(ms)}`).join(" ");
  return h(
    "svg",
    { class: "sparkline", viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": true },
    trend.length > 1 && [
      h("polygon", { points: `0,${height} ${line} ${width},${height}` }),
      h("polyline", { points: line }),
    ],
    trend.length > 1 && deadline > 0 && h("line", { x1: 0, x2: width, y1: y(deadline), y2: y(deadline) }),
  );
}

/** @param {Job} job */
function card(job) {
  const { tone, sentence } = verdictOf(job);
  return h(
    "article",
    { key: job.name, class: `job-card ${tone}`, "data-job": job.name },
    h("header", null, h("h2", null, jobLink(job.name)), verdictBadge(job)),
    h("dl", { class: "figures" }, verdictFigures(job)),
    sparkline(job),
    h("p", null, sentence),
  );
}

/** @param {Job[]} jobs */
function headline(jobs) {
  const troubled = jobs.filter(isTroubled).length;
  if (troubled > 0) return `${troubled} of ${count(jobs.length, "job")} ${troubled === 1 ? "needs" : "need"} attention`;
  const timed = jobs.filter((j) => j.deadline_ms > 0 && j.verdict !== "at-rest");
  if (timed.length > 0 && timed.every((j) => j.verdict === "holds")) return "Every deadline holds";
  return jobs.length > 0 ? count(jobs.length, "job") : "No jobs yet";
}

/** @param {Overview} overview */
export function jobsPage({ jobs, nodes }) {
  const worstFirst = jobs.toSorted((a, b) => Number(isTroubled(b)) - Number(isTroubled(a)));
  return [
    h(
      "div",
      { class: "title" },
      h("h1", null, headline(jobs)),
      isAdmin() && h("a", { class: "button primary", href: "#/submit" }, "Submit a job"),
    ),
    jobs.length > 0
      ? h("div", { class: "job-cards" }, worstFirst.map(card))
      : empty("A job appears here once it is submitted."),
    h(
      "div",
      { class: "columns wide-right" },
      panel("nodes", "Nodes", h("a", { href: "#/nodes" }, "Load and links"), nodeStrip(nodes)),
      panel(
        "events",
        "Newest events",
        h("a", { href: "#/events" }, "All events"),
        eventList(store.events.slice(-6), true),
      ),
    ),
  ];
}
