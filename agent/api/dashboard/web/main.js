// The frame around the pages, and the sign-in. Every change redraws from the store; Preact touches only what differs.

import { token } from "./api.js";
import { closeDialog, dialogHost } from "./dialog.js";
import { eventsPage } from "./events.js";
import { time } from "./format.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { h, render } from "./lib/preact.js";
import { isUp, nodesPage } from "./nodes.js";
import { changes, follow, isAdmin, refresh, route, signIn, signOut, store, update } from "./store.js";
import { SubmitPage } from "./submit.js";
import { isTroubled } from "./verdict.js";
import { badge, button, empty, field, onSubmit } from "./widgets.js";
/** @import { Overview } from "./types.js" */

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const theme = () => localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");

function themeButton() {
  const other = theme() === "dark" ? "light" : "dark";
  return button(
    other === "dark" ? "Dark" : "Light",
    () => {
      localStorage.setItem("theme", other);
      draw();
    },
    "quiet theme",
  );
}

const logo = () => h("img", { src: "web/icon.svg", alt: "", width: 26, height: 26 });

const signInPage = () =>
  h(
    "form",
    { class: "panel sign-in", onSubmit: onSubmit((values) => signIn(String(values.get("token")))) },
    h("h1", { class: "brand" }, logo(), "Thalweg"),
    field(
      "API token",
      h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" }),
    ),
    store.refusal && h("p", { class: "callout bad", role: "alert" }, store.refusal),
    h("button", { class: "primary" }, "Sign in"),
    h(
      "p",
      null,
      "Make one with ",
      h("code", null, "thalweg token --key-file KEY --role admin"),
      ", or ",
      h("code", null, "--role read"),
      " to look only. It is kept until this tab closes.",
    ),
  );

function bar() {
  const { page } = route();
  const link = (/** @type {string} */ name) => {
    const target = name.toLowerCase();
    return h("a", { href: `#/${target}`, "aria-current": page === target ? "page" : undefined }, name);
  };
  const states = {
    live: badge("good", "Live"),
    leaderless: badge("warn", "No leader"),
    lost: badge("bad", "Not live"),
  };
  return h(
    "header",
    { class: "bar" },
    h("span", { class: "brand" }, logo(), "Thalweg"),
    h("nav", { "aria-label": "Pages" }, ["Jobs", "Nodes", "Events"].map(link)),
    states[store.link],
    store.session &&
      h("small", { title: `Thalweg ${store.session.version}` }, `${store.session.role} on ${store.session.agent}`),
    themeButton(),
    button("Sign out", () => signOut(), "quiet"),
  );
}

function warning() {
  const { link, overview, session } = store;
  if (link === "leaderless")
    return h("p", { class: "callout warn" }, "No leader answers. This is what one agent last knew.");
  if (link === "live") return null;
  const others = overview?.nodes.filter((n) => isUp(n) && n.name !== session?.agent && /^https?:/.test(n.api)) ?? [];
  return h(
    "p",
    { class: "callout bad" },
    "This agent does not answer. ",
    overview && `The figures are those of ${time(overview.at)}. `,
    others.length > 0 && [
      "Every agent serves the dashboard: ",
      others.map((n) => [h("a", { href: n.api }, n.name), " "]),
    ],
  );
}

/** @param {Overview} overview */
function content(overview) {
  const { page, name } = route();
  if (page === "nodes") return nodesPage(overview);
  if (page === "events") return eventsPage();
  if (page === "submit") return isAdmin() ? h(SubmitPage, null) : empty("Submitting a job needs an admin token.");
  return name ? jobPage(overview, name) : jobsPage(overview);
}

const frame = () => [
  bar(),
  h(
    "main",
    { tabIndex: -1, class: store.link },
    h("div", { role: "alert" }, warning()),
    h("div", { key: route().place, class: "page" }, store.overview ? content(store.overview) : empty("Loading.")),
  ),
  h(
    "div",
    { id: "notice", role: "status" },
    store.notice &&
      h(
        "div",
        null,
        h("p", null, store.notice),
        button("Dismiss", () => update({ notice: "" }), "quiet"),
      ),
  ),
  dialogHost(),
];

function draw() {
  const troubled = store.overview?.jobs.filter(isTroubled).length;
  document.title = `${troubled ? `(${troubled}) ` : ""}${route().name || route().page} · Thalweg`;
  document.documentElement.dataset.theme = theme();
  render(token.get() ? frame() : signInPage(), /** @type {HTMLElement} */ (document.getElementById("app")));
}

/** A token in the link leaves the address bar at once. */
function takeToken() {
  const { place, token: given } = route();
  if (given === null) return;
  history.replaceState(null, "", `#${place || "/"}`);
  signIn(given);
}

addEventListener("hashchange", () => {
  takeToken();
  closeDialog();
  draw();
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
  void refresh();
});
prefersDark.addEventListener("change", draw);
changes.addEventListener("change", draw);
takeToken();
draw();
void follow();
