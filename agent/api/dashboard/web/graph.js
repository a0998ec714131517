// A job's graph, with its rates, backpressure and critical path.

import { amount, count, duration, percent, rate } from "./format.js";
import { Graph, layout } from "./lib/dagre.js";
import { h } from "./lib/preact.js";
import { loadOf, openVertex } from "./vertex.js";
import { legend, panel, scroller } from "./widgets.js";
/** @import { Job, Vertex } from "./types.js" */

/** @typedef {{x: number, y: number}} Place */
/** @typedef {Place & {from: string, to: string, path: string}} Route the place is its label's */
/** @typedef {{width: number, height: number, places: Map<string, Place>, routes: Route[]}} Drawing */

const box = { width: 164, height: 74 };
const label = { width: 50, height: 28 };
// A drawing that is wider than this runs down the page instead, if that makes it narrower.
const widest = 1850;
const smallestScale = 0.65;

/**
 * Leaves and enters the boxes square on, so that no edge passes behind a neighbour.
 * @param {Place} from @param {Place[]} via @param {Place} to @param {"LR" | "TB"} rankdir
 */
function curve(from, via, to, rankdir) {
  const [dx, dy] = rankdir === "LR" ? [box.width / 2, 0] : [0, box.height / 2];
  const points = [{ x: from.x + dx, y: from.y + dy }, ...via, { x: to.x - dx, y: to.y - dy }];
  const bends = points.slice(1).map((b, i) => {
    const a = points[i];
    const [x, y] = [(a.x + b.x) / 2, (a.y + b.y) / 2];
    return rankdir === "LR" ? `C${x},${a.y} ${x},${b.y} ${b.x},${b.y}` : `C${a.x},${y} ${b.x},${y} ${b.x},${b.y}`;
  });
  return `M${points[0].x},${points[0].y} ${bends.join(" ")}`;
}

/** @param {Vertex[]} vertices @param {"LR" | "TB"} rankdir @returns {Drawing} */
function arrange(vertices, rankdir) {
  const g = new Graph();
  g.setGraph({ rankdir, nodesep: 18, ranksep: rankdir === "LR" ? 52 : 34, marginx: 8, marginy: 8 });
  // By position, as the library keeps its nodes in a plain object, where "constructor" is taken.
  const id = (/** @type {string} */ name) => `v${vertices.findIndex((v) => v.name === name)}`;
  const ends = vertices.flatMap((v) => [...new Set(v.inputs)].map((from) => ({ from, to: v.name })));
  for (const v of vertices) g.setNode(id(v.name), { ...box });
  for (const { from, to } of ends) g.setEdge(id(from), id(to), { ...label, labelpos: "c" });
  layout(g);
  return {
    width: g.graph().width,
    height: g.graph().height,
    places: new Map(vertices.map((v) => [v.name, g.node(id(v.name))])),
    routes: ends.map(({ from, to }) => {
      const { x, y, points } = g.edge(id(from), id(to));
      return { from, to, x, y, path: curve(g.node(id(from)), points.slice(1, -1), g.node(id(to)), rankdir) };
    }),
  };
}

/** @type {{shape: string, drawing: Drawing} | undefined} */
let last;

/** Figures change each second, and the shape hardly ever. @param {Vertex[]} vertices */
function drawingOf(vertices) {
  const shape = JSON.stringify(vertices.map((v) => [v.name, v.inputs]));
  if (last?.shape !== shape) {
    const across = arrange(vertices, "LR");
    const down = across.width > widest ? arrange(vertices, "TB") : across;
    last = { shape, drawing: down.width < across.width ? down : across };
  }
  return last.drawing;
}

/** @param {number} x @param {number} y @param {string[]} lines */
function edgeLabel(x, y, lines) {
  const height = 4 + 12 * lines.length;
  return h(
    "g",
    { transform: `translate(${x},${y - height / 2})` },
    h("rect", { x: -label.width / 2, width: label.width, height, rx: 6 }),
    lines.map((line, i) => h("text", { y: 11.5 + 12 * i }, line)),
  );
}

/** @param {Job} job @param {Route} route */
function edge(job, { from, to, path, x, y }) {
  const traffic = job.edges?.find((e) => e.from === from && e.to === to);
  const step = job.critical_path.indexOf(from);
  const kind = step >= 0 && job.critical_path[step + 1] === to ? "critical" : "ordinary";
  return h(
    "g",
    { class: `edge ${kind}` },
    h("path", { d: path, "marker-end": `url(#${kind})` }),
    traffic &&
      edgeLabel(x, y, [rate(traffic.tuples_per_s), ...(traffic.hop_ms >= 0.5 ? [duration(traffic.hop_ms)] : [])]),
  );
}

/** Keeps the end, which is often all that tells two names apart. @param {string} text @param {number} most */
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 6)}…${text.slice(-5)}` : text);

/** @param {Job} job @param {Vertex} vertex @param {Place} place */
function node(job, vertex, { x, y }) {
  const { tasks, busy, blocked, tuples, measured, strain } = loadOf(job, vertex);
  const hosts = [...new Set(tasks.map((t) => t.node))].join(" ");
  const critical = job.critical_path.includes(vertex.name);
  const summary = `${vertex.name}: ${count(tasks.length, "task")} on ${hosts}, ${percent(busy)} busy, ${percent(blocked)} blocked`;
  const open = () => openVertex(job.name, vertex.name);
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    open();
  };
  const [left, right, bar] = [12, box.width - 12, box.width - 24];
  const note = strain === "blocked" ? `${percent(blocked)} blocked` : `${percent(busy)} busy`;
  return h(
    "g",
    {
      key: vertex.name,
      class: `vertex ${critical ? "critical" : ""} ${strain}`,
      "data-vertex": vertex.name,
      transform: `translate(${x - box.width / 2},${y - box.height / 2})`,
      role: "button",
      tabindex: 0,
      "aria-label": summary + (critical ? ", on the critical path" : ""),
      onClick: open,
      onKeyDown,
    },
    h("title", null, summary),
    h("rect", { class: "box", ...box, rx: 9 }),
    h("text", { class: "name", x: left, y: 21 }, clip(vertex.name, tasks.length > 1 ? 14 : 17)),
    tasks.length > 1 && h("text", { class: "end", x: right, y: 21 }, `×${tasks.length}`),
    h("text", { x: left, y: 37 }, clip(`${vertex.type} on ${hosts}`, 24)),
    measured && [
      h("text", { x: left, y: 54 }, vertex.backlog > tuples ? `${amount(vertex.backlog)} behind` : rate(tuples)),
      h("text", { class: "end note", x: right, y: 54 }, note),
    ],
    h("rect", { class: "track", x: left, y: 61, width: bar, height: 4 }),
    h("rect", { class: "busy", x: left, y: 61, width: bar * busy, height: 4 }),
    h("rect", { class: "wait", x: left + bar * busy, y: 61, width: bar * Math.min(blocked, 1 - busy), height: 4 }),
  );
}

/** @param {string} id */
const arrowhead = (id) =>
  h(
    "marker",
    {
      id,
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    h("path", { d: "M0,0 L8,4 L0,8 z" }),
  );

/** @param {Job} job */
export function graphPanel(job) {
  const { width, height, places, routes } = drawingOf(job.graph);
  const style = { maxWidth: `${width * 1.15}px`, minWidth: `${width * smallestScale}px` };
  return panel(
    "graph",
    "Graph",
    legend([
      ["line", "Critical path"],
      ["accent", "Busy"],
      ["warn", "Blocked"],
      ["bad", "Cannot keep up"],
    ]),
    scroller(
      "Vertices",
      h(
        "svg",
        { class: "graph", viewBox: `0 0 ${width} ${height}`, style },
        h("defs", null, arrowhead("critical"), arrowhead("ordinary")),
        h(
          "g",
          null,
          routes.map((route) => edge(job, route)),
        ),
        h(
          "g",
          null,
          job.graph.map((vertex) => node(job, vertex, /** @type {Place} */ (places.get(vertex.name)))),
        ),
      ),
    ),
  );
}
