// The nodes by domain, and the links between them.

import { confirmDrain, undrain } from "./actions.js";
import { bytes, count, duration, visible } from "./format.js";
import { h } from "./lib/preact.js";
import { isAdmin } from "./store.js";
import { badge, button, empty, figure, meter, panel, table } from "./widgets.js";
/** @import { Agent, Job, Overview } from "./types.js" */

/** @type {Record<Agent["status"], import("./widgets.js").Tone>} */
const tones = { alive: "good", draining: "warn", failed: "bad", left: "plain" };

/** @param {Agent} node */
export const isUp = (node) => node.status === "alive" || node.status === "draining";

/** @param {Agent[]} nodes @returns {[string, Agent[]][]} */
export const byDomain = (nodes) =>
  [...Map.groupBy(nodes, (n) => visible(n.domain) || "unknown")].sort(([a], [b]) => a.localeCompare(b));

/** @param {Agent} node */
export const statusBadge = (node) => badge(tones[node.status], node.status);

/** @param {Agent[]} nodes */
export const nodeStrip = (nodes) =>
  h(
    "div",
    { class: "strip" },
    byDomain(nodes).map(([domain, members]) => [
      h("h3", null, domain),
      members.map((node) =>
        h(
          "div",
          { "data-node": node.name },
          h("span", null, h("b", null, node.name), node.leader && h("small", null, " leader")),
          h("span", null, statusBadge(node)),
          isUp(node) && meter("CPU", node.cpu),
        ),
      ),
    ]),
  );

/** @param {Agent} node @param {Job[]} jobs */
function card(node, jobs) {
  const tasks = jobs
    .filter((j) => j.state === "running")
    .flatMap((j) => j.tasks)
    .filter((t) => t.node === node.name);
  const role = node.leader ? "leader" : node.voter ? "voter" : "worker";
  return h(
    "article",
    { key: node.name, class: `node-card ${node.status}`, "data-node": node.name },
    h(
      "header",
      null,
      h("h3", null, node.name),
      h("small", null, `${role}, ${count(node.cores, "core")}`),
      statusBadge(node),
    ),
    isUp(node)
      ? [meter("CPU", node.cpu), meter("Memory", node.memory)]
      : h("p", { class: "silent" }, "It sends no measurements."),
    h(
      "dl",
      { class: "figures small" },
      figure("Tasks", tasks.length),
      figure("Failures a day", node.failures_per_day.toFixed(2)),
      figure("Disk free", isUp(node) ? bytes(node.disk_free_bytes) : "–"),
    ),
    h(
      "footer",
      null,
      h("small", null, node.addr),
      isAdmin() && node.status === "alive" && button("Drain", () => confirmDrain(node.name)),
      isAdmin() && node.status === "draining" && button("Undrain", () => undrain(node.name)),
    ),
  );
}

/** @param {Agent[]} nodes */
function links(nodes) {
  const up = byDomain(nodes.filter(isUp)).flatMap(([, members]) => members);
  if (up.length < 2) return empty("A link needs two nodes.");
  const slowest = Math.max(10, ...up.flatMap((n) => n.links ?? []).map((link) => link.rtt_ms));
  const cell = (/** @type {Agent} */ from, /** @type {Agent} */ to) => {
    const link = from.links?.find((k) => k.to === to.name);
    if (!link?.rtt_ms) return h("span", { class: "heat" }, from === to ? "" : "–");
    return h(
      "span",
      { class: "heat", style: { "--heat": `${(40 * link.rtt_ms) / slowest}%` } },
      duration(link.rtt_ms),
      link.bytes_per_s && h("small", null, ` ${bytes(link.bytes_per_s)}/s`),
    );
  };
  return table(
    "Round trips",
    ["From", ...up.map((n) => n.name)],
    up.map((from) => [
      [h("b", null, from.name), h("small", null, ` ${visible(from.domain)}`)],
      ...up.map((to) => cell(from, to)),
    ]),
  );
}

/** @param {Overview} overview */
export const nodesPage = ({ nodes, jobs }) => [
  h("div", { class: "title" }, h("h1", null, `${nodes.filter(isUp).length} of ${count(nodes.length, "node")} up`)),
  h(
    "div",
    { class: "domains" },
    byDomain(nodes).map(([domain, members]) =>
      panel(
        `domain-${domain}`,
        domain,
        count(members.length, "node"),
        h(
          "div",
          { class: "node-cards" },
          members.map((node) => card(node, jobs)),
        ),
      ),
    ),
  ),
  panel("links", "Links", "Round trips, and the bandwidth of a link that jobs have filled", links(nodes)),
];
