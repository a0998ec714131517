// The page that submits a job file. The agent checks the file; the page only finds its variables, to ask for them.

import { act, outcomeOf } from "./actions.js";
import { change } from "./api.js";
import { messageOf, visible } from "./format.js";
import { Component, h } from "./lib/preact.js";
import { refresh } from "./store.js";
import { empty, field, onSubmit, panel, table } from "./widgets.js";
/** @import { Receipt } from "./types.js" */

/** @typedef {{text: string, waiting: boolean, problem: string, receipt?: Receipt}} State */

const example = `name: ticks
deadline: 500ms
sources:
  clock: {type: generate, rate: "\${RATE:-1000}"}
operators:
  even: {type: filter, inputs: [clock], where: seq % 2 == 0}
sinks:
  out: {type: discard, inputs: [even]}
`;

/** Each variable with its default, if it has one. @param {string} text */
function variablesOf(text) {
  const uses = [...text.matchAll(/\$\$\{|\$\{(\w+)(?::-([^}]*))?\}/g)].filter(([, name]) => name);
  return [...new Map(uses.map(([, name, fallback]) => [name, fallback]))];
}

/** @param {Receipt} receipt */
function preview({ name, created, unchanged, fates, warnings }) {
  const outcome = unchanged ? "is unchanged" : created ? "would be submitted" : "would be updated";
  return [
    h("p", { class: "callout good" }, `The file is valid. ${name} ${outcome}.`),
    warnings.map((text) => h("p", { class: "callout warn" }, visible(text))),
    fates.length > 0 &&
      table(
        "State",
        ["Vertex", "Its state", ""],
        fates.map((f) => [f.vertex, f.action, visible(f.why ?? "")]),
      ),
  ];
}

/** @extends {Component<object, State>} */
export class SubmitPage extends Component {
  /** @type {State} */
  state = { text: example, waiting: false, problem: "" };

  /** @param {FormData} values @param {boolean} dryRun */
  async send(values, dryRun) {
    const { text, waiting } = this.state;
    if (waiting) return;
    this.setState({ waiting: true, problem: "", receipt: undefined });
    const given = variablesOf(text)
      .map(([name]) => [name, values.get(`$${name}`)])
      .filter(([, value]) => value);
    const drop = String(values.get("drop"))
      .split(/[\s,]+/)
      .filter(Boolean);
    try {
      /** @type {Receipt} */
      const receipt = await change("POST", "/job-files", {
        text,
        variables: Object.fromEntries(given),
        dry_run: dryRun,
        drop_state: drop,
      });
      if (dryRun) return this.setState({ waiting: false, receipt });
      await refresh();
      location.hash = `#/jobs/${receipt.name}`;
      await act(`Submitting ${receipt.name}`, async () => {
        if (receipt.move.id) await outcomeOf(receipt.name, receipt.move);
        const outcome = receipt.unchanged ? "is unchanged" : receipt.created ? "is submitted" : "is updated";
        return [`${receipt.name} ${outcome}.`, ...receipt.warnings.map(visible)].join("\n");
      });
    } catch (error) {
      this.setState({ waiting: false, problem: messageOf(error) });
    }
  }

  /** @param {string} text */
  edit = (text) => this.setState({ text, receipt: undefined });

  /** @param {HTMLInputElement} input */
  async open(input) {
    const file = input.files?.[0];
    if (file) this.edit(await file.text());
  }

  render() {
    const { text, waiting, problem, receipt } = this.state;
    const variables = variablesOf(text);
    const onInput = (/** @type {Event} */ e) => this.edit(/** @type {HTMLTextAreaElement} */ (e.target).value);
    const onChange = (/** @type {Event} */ e) => this.open(/** @type {HTMLInputElement} */ (e.target));
    return [
      h("div", { class: "title" }, h("h1", null, "Submit a job")),
      h(
        "form",
        {
          class: "columns wide-left",
          onSubmit: onSubmit((values, pressed) => this.send(values, pressed !== "submit")),
        },
        panel(
          "file",
          "Job file",
          h("input", { type: "file", "aria-label": "Open a job file", accept: ".yaml,.yml,.json", onChange }),
          h("textarea", {
            name: "text",
            "aria-label": "Job file",
            rows: 22,
            wrap: "off",
            spellcheck: false,
            value: text,
            onInput,
          }),
        ),
        panel(
          "variables",
          "Variables",
          null,
          h(
            "div",
            null,
            variables.length === 0
              ? empty("The file uses no ${NAME}.")
              : variables.map(([name, fallback]) =>
                  h(
                    "div",
                    { key: name },
                    field(name, h("input", { name: `$${name}`, placeholder: fallback, autocomplete: "off" })),
                  ),
                ),
          ),
          field(
            "Vertices whose state an update may discard",
            h("input", { name: "drop", placeholder: "none", autocomplete: "off" }),
          ),
          h(
            "div",
            { class: "controls", "aria-busy": waiting },
            h("button", { value: "check" }, "Check"),
            h("button", { value: "submit", class: "primary" }, "Submit"),
          ),
          h(
            "div",
            { role: "status" },
            problem && h("p", { class: "callout bad" }, problem),
            receipt && preview(receipt),
          ),
        ),
      ),
    ];
  }
}
