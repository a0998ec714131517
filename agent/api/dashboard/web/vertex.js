// One vertex: its figures summed up, and the dialog that shows its tasks and moves them.

import { migrate, release, scale } from "./actions.js";
import { dialogBody, openDialog } from "./dialog.js";
import { bytes, count, duration, percent, rate, sum } from "./format.js";
import { h } from "./lib/preact.js";
import { isAdmin, store } from "./store.js";
import { button, empty, field, onSubmit, table } from "./widgets.js";
/** @import { Job, Task, Vertex } from "./types.js" */

/** The shares are those of the worst task, as that is the one that holds the job back. @param {Job} job @param {Vertex} vertex */
export function loadOf(job, vertex) {
  const tasks = job.tasks.filter((t) => t.vertex === vertex.name);
  const loads = tasks.flatMap((t) => t.load ?? []);
  const busy = Math.max(0, ...loads.map((l) => l.busy));
  const blocked = Math.max(0, ...loads.map((l) => l.blocked));
  return {
    tasks,
    busy,
    blocked,
    measured: loads.length > 0,
    tuples: sum(loads.map((l) => (vertex.inputs.length > 0 ? l.in_per_s : l.out_per_s))),
    stateBytes: sum(loads.map((l) => l.state_bytes)),
    strain: busy > 0.85 ? "saturated" : blocked > 0.3 ? "blocked" : "",
    held: job.vertices?.some((v) => v.name === vertex.name && v.manual) ?? false,
  };
}

/** @param {Task} task */
function taskRow({ index, node, shards, load: l }) {
  const figures = l
    ? [
        rate(l.in_per_s),
        rate(l.out_per_s),
        percent(l.busy),
        percent(l.blocked),
        duration(l.queue_wait_ms),
        bytes(l.state_bytes),
      ]
    : Array(6).fill("–");
  return [index, node, shards, ...figures];
}

/** @param {Job} job @param {Vertex} vertex */
function controls(job, vertex) {
  const { tasks, held } = loadOf(job, vertex);
  const targets = store.overview?.nodes.filter((n) => n.status === "alive") ?? [];
  const move = onSubmit((values) => {
    const task = values.get("task");
    void migrate(job.name, vertex.name, String(values.get("to")), task ? Number(task) : undefined);
  });
  return h(
    "div",
    { class: "vertex-controls" },
    h(
      "form",
      { id: "move", class: "controls", onSubmit: move },
      field(
        "Move",
        h(
          "select",
          { name: "task" },
          h("option", { value: "" }, "every task"),
          tasks.map((t) => h("option", { value: t.index }, `task ${t.index}`)),
        ),
      ),
      field(
        "To",
        h(
          "select",
          { name: "to" },
          targets.map((n) => h("option", { key: n.name, value: n.name }, `${n.name} (${n.domain})`)),
        ),
      ),
      h("button", { class: "primary" }, "Move"),
    ),
    h(
      "form",
      {
        id: "scale",
        class: "controls",
        onSubmit: onSubmit((values) => scale(job.name, vertex.name, Number(values.get("tasks")))),
      },
      field(
        "Tasks",
        h("input", { name: "tasks", type: "number", min: 1, required: true, defaultValue: String(tasks.length) }),
      ),
      h("button", null, "Scale"),
    ),
    h(
      "p",
      null,
      held
        ? "It is held where it was put. "
        : "After a move or a scale, the planner leaves the vertex alone until it is released.",
      held && button("Release", () => release(job.name, vertex.name)),
    ),
  );
}

/** @param {string} jobName @param {string} name */
export const openVertex = (jobName, name) =>
  openDialog(() => {
    const job = store.overview?.jobs.find((j) => j.name === jobName);
    const vertex = job?.graph.find((v) => v.name === name);
    if (!job || !vertex) return dialogBody(name, empty("This vertex is gone."));
    const headings = ["Task", "Node", "Shards", "In", "Out", "Busy", "Blocked", "Queue wait", "State"];
    const misses = job.vertices?.find((v) => v.name === name)?.misses ?? 0;
    return dialogBody(
      `${name} (${vertex.type})`,
      table("Tasks", headings, loadOf(job, vertex).tasks.map(taskRow)),
      misses > 0 && h("p", null, `${count(misses, "tuple")} of its first input had no partner.`),
      isAdmin() && job.state === "running" && controls(job, vertex),
    );
  });
