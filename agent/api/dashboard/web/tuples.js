// The panels that show tuples, which only an admin may see: a live tap, and the rejects.

import { path, request } from "./api.js";
import { count, messageOf, time, visible } from "./format.js";
import { Component, h } from "./lib/preact.js";
import { empty, onSubmit, panel, table } from "./widgets.js";
/** @import { Job, Reject } from "./types.js" */

const keptTuples = 50;
const shownRejects = 100;
const longestText = 2000;

/** @typedef {{at: string, node: string, text: string}} Tapped */
/** @typedef {{job: Job}} Props */
/** @typedef {{tuples: Tapped[], tap?: AbortController, ending: string}} State */

/** @param {string} text */
const raw = (text) => h("code", null, visible(text.slice(0, longestText)), text.length > longestText && "…");

/** Keeps each number as it was written, as JavaScript would round a long one. @param {string} line */
const parseExactly = (line) =>
  JSON.parse(line, (_key, value, /** @type {{source: string} | undefined} */ written = undefined) =>
    typeof value === "number" && written ? Reflect.get(JSON, "rawJSON")(written.source) : value,
  );

/** @param {Response} response */
async function* linesOf(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim());
  }
}

/** @extends {Component<Props, State>} */
export class TapPanel extends Component {
  /** @type {State} */
  state = { tuples: [], ending: "" };

  /** @param {string} vertex */
  async listen(vertex) {
    const tap = new AbortController();
    this.setState({ tap, tuples: [], ending: "" });
    let ending = "The tap has ended.";
    try {
      const response = await request(path`/jobs/${this.props.job.name}/tap?vertex=${vertex}`, { signal: tap.signal });
      for await (const line of linesOf(response)) {
        const { at, node, tuple, error } = parseExactly(line);
        if (error) throw new Error(error);
        const text = tuple ? JSON.stringify(tuple) : "(too large to show)";
        this.setState(({ tuples }) => ({ tuples: [{ at, node, text }, ...tuples].slice(0, keptTuples) }));
      }
    } catch (error) {
      ending = tap.signal.aborted ? "" : `The tap has ended: ${messageOf(error)}`;
    }
    this.setState({ tap: undefined, ending });
  }

  componentWillUnmount() {
    this.state.tap?.abort();
  }

  render() {
    const { tuples, tap, ending } = this.state;
    const toggle = onSubmit((values) => (tap ? tap.abort() : this.listen(String(values.get("vertex")))));
    return panel(
      "tap",
      "Tap",
      h(
        "form",
        { class: "controls", onSubmit: toggle },
        h(
          "select",
          { name: "vertex", "aria-label": "The vertex to tap", disabled: Boolean(tap) },
          this.props.job.graph.map((v) => h("option", { key: v.name }, v.name)),
        ),
        h("button", null, tap ? "Stop" : "Start"),
      ),
      ending && h("p", { role: "status" }, ending),
      tuples.length > 0
        ? table(
            "Tapped tuples",
            ["Time", "Node", "Tuple"],
            tuples.map((t) => [time(t.at), t.node, raw(t.text)]),
          )
        : empty(
            tap
              ? "Waiting for a tuple."
              : "Choose a vertex, and see a sample of its tuples, with the fields that the job uses.",
          ),
    );
  }
}

/** @param {Job} job @param {Reject[]} rejects */
export function rejectsPanel(job, rejects) {
  const shown = rejects.slice(0, shownRejects);
  const rows = shown.map((r) => [
    r.vertex,
    h("span", { class: "prose" }, visible(r.cause), h("small", null, ` ${visible(r.origin)}`)),
    raw(r.raw),
  ]);
  return panel(
    "rejects",
    "Rejects",
    job.rejected > shown.length && `${shown.length} of ${count(job.rejected, "reject")}`,
    rows.length > 0
      ? table("Rejects", ["Vertex", "Cause", "Tuple"], rows)
      : empty(job.rejected ? "Reading them." : "Every tuple was used."),
  );
}
