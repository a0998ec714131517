// The small parts that several pages share.

import { percent } from "./format.js";
import { h } from "./lib/preact.js";
/** @import { Content } from "./types.js" */

/** @typedef {"good" | "warn" | "bad" | "plain" | "accent"} Tone */

/** @param {Tone} tone @param {Content} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {string} label @param {() => void} onClick @param {string} [style] */
export const button = (label, onClick, style) => h("button", { type: "button", class: style, onClick }, label);

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @param {string} id @param {string} title @param {Content} aside @param {...Content} content */
export const panel = (id, title, aside, ...content) =>
  h(
    "section",
    { id, key: id, class: "panel", "aria-label": title },
    h("header", null, h("h2", null, title), h("div", { class: "aside" }, aside)),
    ...content,
  );

/** @param {string} label @param {Content} value */
export const figure = (label, value) => h("div", null, h("dt", null, label), h("dd", null, value));

/** @param {string} label @param {Content} control */
export const field = (label, control) => h("label", { class: "field" }, h("span", null, label), control);

/** @param {string} label @param {number} share from 0 to 1 */
export function meter(label, share) {
  const tone = share > 0.9 ? "bad" : share > 0.75 ? "warn" : "accent";
  return h(
    "div",
    { class: `meter ${tone}` },
    h("span", null, label),
    h("span", { class: "track" }, h("span", { style: { width: percent(Math.min(share, 1)) } })),
    h("b", null, percent(share)),
  );
}

/** What scrolls takes the focus, so that keys can scroll it. @param {string} label @param {Content} content */
export const scroller = (label, content) =>
  h("div", { class: "scroller", tabIndex: 0, role: "group", "aria-label": label }, content);

/** @param {string} label @param {Content[]} headings @param {Content[][]} rows */
export const table = (label, headings, rows) =>
  scroller(
    label,
    h(
      "table",
      null,
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          headings.map((heading) => h("th", { scope: "col" }, heading)),
        ),
      ),
      h(
        "tbody",
        null,
        rows.map((cells) =>
          h(
            "tr",
            null,
            cells.map((cell) => h("td", null, cell)),
          ),
        ),
      ),
    ),
  );

/** @param {string} name */
export const jobLink = (name) => h("a", { href: `#/jobs/${name}` }, name);

/** @param {[style: string, label: string][]} entries */
export const legend = (entries) =>
  h(
    "ul",
    { class: "legend" },
    entries.map(([style, label]) => h("li", null, h("i", { class: style }), label)),
  );

/** Takes over a form's submission. @param {(values: FormData, pressed: string) => void} handle */
export const onSubmit = (handle) => (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  handle(new FormData(/** @type {HTMLFormElement} */ (event.target)), event.submitter?.getAttribute("value") ?? "");
};
