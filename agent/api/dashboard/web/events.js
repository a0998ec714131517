// The cluster's log.

import { bytes, duration, time, visible } from "./format.js";
import { h } from "./lib/preact.js";
import { store } from "./store.js";
import { badge, empty, jobLink, panel } from "./widgets.js";
/** @import { LogEvent } from "./types.js" */

/** @type {Record<string, import("./widgets.js").Tone>} */
const tones = { moved: "accent", recovered: "bad", "move-undone": "warn", "savepoint-failed": "bad", drain: "warn" };

/** @param {LogEvent} event */
export function eventText(event) {
  if (event.kind !== "moved") return visible(event.text);
  const cost = `${bytes(event.bytes)} in ${duration(event.duration_ms)}, with a pause of ${duration(event.pause_ms)}`;
  return `${visible(event.text)} (${cost})`;
}

/** @param {LogEvent[]} events oldest first @param {boolean} withJobs */
export function eventList(events, withJobs) {
  if (events.length === 0) return empty("Nothing has happened yet.");
  return h(
    "ol",
    { class: "events" },
    events
      .toReversed()
      .map((event) =>
        h(
          "li",
          null,
          h("time", { dateTime: event.at }, time(event.at)),
          h("span", null, badge(tones[event.kind] ?? "plain", event.kind)),
          h("span", null, withJobs && event.job && [jobLink(event.job), " "], eventText(event)),
        ),
      ),
  );
}

export const eventsPage = () => [
  h("div", { class: "title" }, h("h1", null, "Events")),
  panel("events", "Starts, recoveries, moves and savepoints", "Newest first", eventList(store.events, true)),
];
