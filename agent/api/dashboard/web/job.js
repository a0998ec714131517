// One job's page.

import { setGoal } from "./actions.js";
import { eventList } from "./events.js";
import { amount, visible } from "./format.js";
import { graphPanel } from "./graph.js";
import { LatencyPanel } from "./latency.js";
import { Fragment, h } from "./lib/preact.js";
import { placementPanel } from "./placement.js";
import { isAdmin, store } from "./store.js";
import { TapPanel, rejectsPanel } from "./tuples.js";
import { verdictFigures, verdictOf } from "./verdict.js";
import { badge, button, empty, figure, panel, scroller } from "./widgets.js";
/** @import { Job, Overview } from "./types.js" */

const shownEvents = 20;

/** @param {Job} job */
function summary(job) {
  const { tone, label, sentence } = verdictOf(job);
  return h(
    "section",
    { id: "verdict", class: `summary ${tone}`, "aria-label": "Verdict" },
    h("div", null, h("h2", null, label), h("p", null, sentence)),
    h(
      "dl",
      { class: "figures" },
      verdictFigures(job),
      figure("Epoch", job.epoch.toLocaleString("en")),
      figure("Rejects", amount(job.rejected)),
    ),
  );
}

/** @param {Job} job */
function title(job) {
  const { move } = job;
  const action = job.goal === "running" && job.state !== "failed" ? "pause" : "resume";
  return h(
    "div",
    { class: "title" },
    h("h1", null, job.name),
    h("small", null, `${job.state}, attempt ${job.attempt}`),
    move && badge("accent", `${move.phase}: ${visible(move.reason)} (${move.copied} of ${move.moving} shards)`),
    isAdmin() &&
      job.state !== "finished" &&
      button(action === "pause" ? "Pause" : "Resume", () => setGoal(job.name, action)),
  );
}

/** @param {Overview} overview @param {string} name */
export function jobPage(overview, name) {
  const job = overview.jobs.find((j) => j.name === name);
  if (!job)
    return [h("div", { class: "title" }, h("h1", null, "No such job")), empty(`No job is named ${visible(name)}.`)];
  const detail = store.detail?.name === name ? store.detail : undefined;
  const events = store.events.filter((e) => e.job === name);
  const sentences = detail?.sentences ?? [];
  return h(
    Fragment,
    { key: name },
    title(job),
    summary(job),
    h(
      "div",
      { class: "columns wide-left" },
      h(LatencyPanel, {
        points: detail?.points ?? [],
        step: detail?.step ?? 0,
        deadline: job.deadline_ms,
        events,
        now: Date.parse(overview.at),
      }),
      panel(
        "explain",
        "Explanation",
        null,
        sentences.length > 0
          ? scroller(
              "Explanation",
              h(
                "ul",
                { class: "sentences" },
                sentences.map((text) => h("li", null, visible(text))),
              ),
            )
          : empty("The leader has said nothing yet."),
      ),
    ),
    graphPanel(job),
    placementPanel(job, overview.nodes),
    isAdmin() && h("div", { class: "columns" }, h(TapPanel, { job }), rejectsPanel(job, detail?.rejects ?? [])),
    panel("events", "Events", null, eventList(events.slice(-shownEvents), false)),
  );
}
