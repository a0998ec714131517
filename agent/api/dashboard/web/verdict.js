// How a job's verdict is worded and coloured.

import { duration, rate, visible } from "./format.js";
import { badge, figure } from "./widgets.js";
/** @import { Job } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

/** @param {Job} job @returns {{tone: Tone, label: string, sentence: string}} */
export function verdictOf(job) {
  const p99 = duration(job.latency_ms.p99);
  const deadline = duration(job.deadline_ms);
  switch (job.verdict) {
    case "holds":
      return {
        tone: "good",
        label: "Holds its deadline",
        sentence: `99 tuples in 100 take ${p99} or less, of ${deadline} allowed.`,
      };
    case "misses":
      return { tone: "bad", label: "Misses its deadline", sentence: `Why: ${visible(job.why)}.` };
    case "held-up":
      return { tone: "bad", label: job.state === "failed" ? "Failed" : "Held up", sentence: visible(job.why) };
    case "unmeasured":
      return {
        tone: "plain",
        label: "Measuring",
        sentence: "No output has been timed in the last 30 s, or since the last start or move.",
      };
    case "no-deadline":
      return { tone: "accent", label: "Running", sentence: "Its file sets no deadline." };
    case "at-rest":
      return {
        tone: "plain",
        label: job.state[0].toUpperCase() + job.state.slice(1),
        sentence: `Its state is kept, as of epoch ${job.epoch}.`,
      };
  }
}

/** @param {Job} job */
export const isTroubled = (job) => verdictOf(job).tone === "bad";

/** @param {Job} job */
export function verdictBadge(job) {
  const { tone, label } = verdictOf(job);
  return badge(tone, label);
}

/** The figures that the verdict goes by. @param {Job} job */
export const verdictFigures = (job) => [
  figure("p99", job.latency_ms.samples ? duration(job.latency_ms.p99) : "–"),
  job.lag_ms > (job.deadline_ms || 1000) / 4 && figure("Lag", duration(job.lag_ms)),
  figure("Deadline", job.deadline_ms ? duration(job.deadline_ms) : "none"),
  figure("Reads", job.state === "running" ? rate(job.read_per_s) : "–"),
];
