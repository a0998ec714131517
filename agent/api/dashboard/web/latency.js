// A job's latency over time, against its deadline, with its moves and failures marked.

import { duration, time } from "./format.js";
import { Component, createRef, h } from "./lib/preact.js";
import uPlot from "./lib/uplot.js";
import { legend, panel } from "./widgets.js";
/** @import { LogEvent, Point } from "./types.js" */

/** @typedef {{points: Point[], step: number, deadline: number, events: LogEvent[], now: number}} Props */
/** @typedef {{minutes: number, pointed: string}} State */

const height = 230;
const shortestSpan = 60000;
// The API counts in microseconds, and a logarithmic scale has no zero.
const shortestTime = 0.001;
const spans = [2, 10, 30];

/** @type {Record<string, [label: string, colour: string]>} */
const marks = { moved: ["move", "move"], "move-undone": ["undone", "warn"], recovered: ["failure", "bad"] };

/** Breaks the lines where there was no output. @param {Props} props @returns {uPlot.AlignedData} */
function columns({ points, step }) {
  const rows = points.flatMap((p, i) => {
    const at = Date.parse(p.at) + step / 2;
    const row = { at, p99: Math.max(p.p99_ms, shortestTime), p50: Math.max(p.p50_ms, shortestTime) };
    const silent = i > 0 && at - Date.parse(points[i - 1].at) > 3 * step;
    return silent ? [{ at: at - step, p99: null, p50: null }, row] : [row];
  });
  return [rows.map((r) => r.at), rows.map((r) => r.p99), rows.map((r) => r.p50)];
}

/** @param {(number | null)[]} bounds @returns {uPlot.Range.MinMax} */
function latencyRange(bounds) {
  const known = bounds.flatMap((ms) => (ms && Number.isFinite(ms) ? [ms] : []));
  return known.length > 0 ? [Math.min(...known) / 2, Math.max(...known) * 2] : [1, 100];
}

/** The ticks of a logarithmic axis. @param {number} least @param {number} most */
function roundTimes(least, most) {
  const steps = most / least > 150 ? [1] : [1, 2, 5];
  const all = Array.from({ length: 12 }, (_, power) => steps.map((step) => step * 10 ** (power - 4))).flat();
  return all.filter((ms) => ms >= least && ms <= most);
}

/** @extends {Component<Props, State>} */
export class LatencyPanel extends Component {
  state = { minutes: 10, pointed: "" };
  /** @type {import("./lib/preact.js").RefObject<HTMLDivElement | null>} */
  host = createRef();
  /** @type {uPlot | undefined} */
  plot;
  resizes = new ResizeObserver(([entry]) => this.plot?.setSize({ width: entry.contentRect.width, height }));

  /** A canvas knows no style sheet, so each drawing asks for the theme's colours. @param {string} name */
  colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

  /** @param {uPlot} plot */
  annotate(plot) {
    const { ctx, bbox } = plot;
    const ratio = uPlot.pxRatio;
    const rule = (/** @type {string} */ colour, /** @type {number[]} */ [x1, y1, x2, y2]) => {
      ctx.strokeStyle = ctx.fillStyle = this.colour(colour);
      ctx.stroke(new Path2D(`M${x1},${y1} L${x2},${y2}`));
    };
    ctx.save();
    Object.assign(ctx, {
      font: `${11 * ratio}px ${this.colour("font")}`,
      lineWidth: ratio,
      textAlign: "center",
      textBaseline: "bottom",
    });
    let labelled = -Infinity;
    for (const event of this.props.events.filter((e) => e.kind in marks)) {
      const [label, colour] = marks[event.kind];
      const x = Math.round(plot.valToPos(Date.parse(event.at), "x", true));
      if (x < bbox.left || x > bbox.left + bbox.width) continue;
      rule(colour, [x, bbox.top, x, bbox.top + bbox.height]);
      if (x - labelled < 40 * ratio) continue;
      ctx.fillText(label, x, bbox.top - 3 * ratio);
      labelled = x;
    }
    if (this.props.deadline > 0) {
      const y = Math.round(plot.valToPos(this.props.deadline, "y", true));
      ctx.setLineDash([5 * ratio, 4 * ratio]);
      rule("text", [bbox.left, y, bbox.left + bbox.width, y]);
      ctx.textAlign = "left";
      ctx.fillText(`deadline ${duration(this.props.deadline)}`, bbox.left + 6 * ratio, y - 3 * ratio);
    }
    ctx.restore();
  }

  /** @param {uPlot} plot */
  point({ cursor: { idx }, data: [at, p99, p50] }) {
    const [high, middle] = [p99[idx ?? -1], p50[idx ?? -1]];
    const pointed = high && middle ? `${time(at[idx ?? 0])}: p99 ${duration(high)}, p50 ${duration(middle)}` : "";
    if (pointed !== this.state.pointed) this.setState({ pointed });
  }

  /** @returns {uPlot.Range.MinMax} */
  timeRange() {
    const { now, points } = this.props;
    const first = points.length > 0 ? Date.parse(points[0].at) : now;
    return [Math.max(now - this.state.minutes * 60000, Math.min(first, now - shortestSpan)), now];
  }

  componentDidMount() {
    const host = /** @type {HTMLDivElement} */ (this.host.current);
    const axis = {
      stroke: () => this.colour("muted"),
      font: `11px ${this.colour("font")}`,
      ticks: { show: false },
      grid: { stroke: () => this.colour("line"), width: 1 },
    };
    // A point between two gaps has no line to show it.
    const points = {
      show: false,
      size: 4,
      filter: (/** @type {uPlot} */ plot, /** @type {number} */ series) => {
        const values = Array.from(plot.data[series]);
        return values.flatMap((value, i) => (value && !values[i - 1] && !values[i + 1] ? [i] : []));
      },
    };
    this.plot = new uPlot(
      {
        width: host.clientWidth,
        height,
        ms: 1,
        padding: [20, 24, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false, y: false } },
        scales: {
          x: { range: () => this.timeRange() },
          y: { distr: 3, range: (_plot, least, most) => latencyRange([least, most, this.props.deadline]) },
        },
        axes: [
          { ...axis, grid: { show: false }, space: 100, size: 28, gap: 8, values: (_plot, ticks) => ticks.map(time) },
          {
            ...axis,
            size: 62,
            splits: (_plot, _axis, least, most) => roundTimes(least, most),
            filter: (_plot, ticks) => ticks,
            values: (_plot, ticks) => ticks.map(duration),
          },
        ],
        series: [
          {},
          { stroke: () => this.colour("accent"), fill: () => `${this.colour("accent")}1c`, width: 2, points },
          { stroke: () => this.colour("muted"), width: 1.25, points },
        ],
        hooks: { draw: [(plot) => this.annotate(plot)], setCursor: [(plot) => this.point(plot)] },
      },
      columns(this.props),
      host,
    );
    this.resizes.observe(host);
  }

  componentDidUpdate() {
    this.plot?.setData(columns(this.props));
  }

  componentWillUnmount() {
    this.resizes.disconnect();
    this.plot?.destroy();
  }

  render() {
    const choice = (/** @type {number} */ minutes) =>
      h(
        "button",
        { "aria-pressed": minutes === this.state.minutes, onClick: () => this.setState({ minutes }) },
        `${minutes} min`,
      );
    const { points, events } = this.props;
    const label = `A chart of ${points.length} points of latency, with ${events.filter((e) => e.kind in marks).length} moves and failures`;
    return panel(
      "latency",
      "Latency",
      [
        this.state.pointed ||
          legend([
            ["line", "p99"],
            ["line plain", "p50"],
          ]),
        h("div", { class: "choices" }, spans.map(choice)),
      ],
      h("div", { ref: this.host, class: "chart", role: "img", "aria-label": label }),
    );
  }
}
