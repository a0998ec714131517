// The one modal dialog. The browser keeps the focus in it, closes it on Escape, and then gives the focus back.

import { h } from "./lib/preact.js";
import { store, update } from "./store.js";
import { button } from "./widgets.js";
/** @import { Content } from "./types.js" */

export const closeDialog = () => document.querySelector("dialog")?.close();

/** @param {() => Content} dialog */
export function openDialog(dialog) {
  update({ dialog });
  document.querySelector("dialog")?.showModal();
}

/** @param {string} title @param {...Content} content */
export const dialogBody = (title, ...content) => [
  // The title takes the focus, or the key that opened the dialog could go on to close it.
  h(
    "header",
    null,
    h("h2", { id: "dialog-title", tabIndex: -1, autofocus: true }, title),
    button("Close", closeDialog, "quiet"),
  ),
  ...content,
];

export function dialogHost() {
  // The event comes late, perhaps after the next dialog has opened.
  const onClose = () => document.querySelector("dialog[open]") || update({ dialog: undefined });
  return h("dialog", { key: "dialog", "aria-labelledby": "dialog-title", onClose }, store.dialog?.());
}
