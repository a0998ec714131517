// Figures and foreign text, as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const day = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** @param {number} n */
export const amount = (n) => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

/** @param {number} perSecond */
export const rate = (perSecond) => `${amount(perSecond)}/s`;

/** @param {number} share from 0 to 1 */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms >= 1000) return `${threeDigits.format(ms / 1000)} s`;
  return `${(ms < 10 ? twoDigits : threeDigits).format(ms)} ms`;
}

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${threeDigits.format(n / 1024 ** power)} ${units[power]}`;
}

/** The time of day here, with the date unless it is today. @param {string | number} at */
export function time(at) {
  const date = new Date(at);
  const today = date.toDateString() === new Date().toDateString();
  return today ? clock.format(date) : `${day.format(date)} ${clock.format(date)}`;
}

/** Spells out what would be invisible, or would turn the text around it. @param {string} text */
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {unknown} error */
export const messageOf = (error) =>
  String(error instanceof Error ? error.message : error)
    .split("\n")
    .map(visible)
    .join("\n");

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
