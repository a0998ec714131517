// Where a job's tasks and copies are: a row for each vertex, and a column for each node.

import { bytes, count, percent, rate, visible } from "./format.js";
import { h } from "./lib/preact.js";
import { byDomain, statusBadge } from "./nodes.js";
import { loadOf, openVertex } from "./vertex.js";
import { badge, button, legend, panel, table } from "./widgets.js";
/** @import { Agent, Job, Vertex } from "./types.js" */

/** @param {Job} job @param {Vertex} vertex @param {Agent[]} nodes */
function row(job, vertex, nodes) {
  const { tasks, tuples, busy, blocked, stateBytes, measured, held } = loadOf(job, vertex);
  const figures = measured
    ? [rate(tuples), percent(busy), percent(blocked), stateBytes ? bytes(stateBytes) : "–"]
    : Array(4).fill("–");
  const holdings = nodes.map(({ name }) => {
    const here = tasks.filter((t) => t.node === name).length;
    const copies = Object.hasOwn(vertex.copies, name) ? vertex.copies[name] : 0;
    return h(
      "span",
      { class: "holdings", "data-at": `${vertex.name}@${name}` },
      here > 0 && h("span", { class: "tasks" }, count(here, "task")),
      copies > 0 && h("span", { class: "copies" }, count(copies, "shard")),
    );
  });
  return [
    [button(vertex.name, () => openVertex(job.name, vertex.name), "link"), held && badge("plain", "held")],
    ...figures,
    ...holdings,
  ];
}

/** @param {Job} job @param {Agent[]} all */
export function placementPanel(job, all) {
  const used = new Set([...job.tasks.map((t) => t.node), ...job.copies.nodes]);
  const nodes = byDomain(all.filter((n) => used.has(n.name))).flatMap(([, members]) => members);
  const headings = nodes.map((n) => [
    h("b", null, n.name),
    ` ${visible(n.domain)} `,
    n.status !== "alive" && statusBadge(n),
  ]);
  return panel(
    "placement",
    job.state === "running" ? "Tasks and copies" : "Copies, and where the tasks last ran",
    [
      job.copies.short > 0 && badge("warn", `${count(job.copies.short, "shard")} short of copies`),
      legend([
        ["accent", "Runs here"],
        ["outline", "Has a copy on disk"],
      ]),
    ],
    table(
      "Tasks and copies",
      ["Vertex", "Tuples", "Busy", "Blocked", "State", ...headings],
      job.graph.map((v) => row(job, v, nodes)),
    ),
  );
}
