// What an admin can ask of the cluster. Each action says that it has begun, and then how it ended.

import { change, get, path, sleep } from "./api.js";
import { closeDialog, dialogBody, openDialog } from "./dialog.js";
import { eventText } from "./events.js";
import { messageOf, visible } from "./format.js";
import { h } from "./lib/preact.js";
import { refresh, store, update } from "./store.js";
import { button } from "./widgets.js";
/** @import { Ticket } from "./types.js" */

const noticeLife = 8000;

/** A refusal stays until it is dismissed. @param {string} beginning @param {() => Promise<string>} action */
export async function act(beginning, action) {
  closeDialog();
  update({ notice: `${beginning}…` });
  try {
    const notice = await action();
    update({ notice });
    setTimeout(() => store.notice === notice && update({ notice: "" }), noticeLife);
  } catch (error) {
    update({ notice: `${beginning} failed: ${messageOf(error)}` });
  }
  await refresh();
}

/** Waits for the event that ends a move. @param {string} job @param {Ticket} ticket */
export async function outcomeOf(job, ticket) {
  if (ticket.id === 0) return "There was nothing to move.";
  for (; store.session; await sleep(200)) {
    for (const event of store.events.filter((e) => e.job === job && e.index > ticket.after)) {
      if (event.kind === "deleted") throw new Error(`${job} was deleted meanwhile`);
      if (event.subject === ticket.id && event.kind === "move-undone") throw new Error(event.text);
      if (event.subject === ticket.id && event.kind === "moved") return `Done: ${eventText(event)}`;
    }
  }
  return "";
}

/** @param {string} job @param {string} vertex @param {string} to @param {number} [task] */
export const migrate = (job, vertex, to, task) =>
  act(`Moving ${vertex} to ${to}`, async () =>
    outcomeOf(job, await change("POST", path`/jobs/${job}/vertices/${vertex}/migrate`, { to, task })),
  );

/** @param {string} job @param {string} vertex @param {number} tasks */
export const scale = (job, vertex, tasks) =>
  act(`Scaling ${vertex} to ${tasks}`, async () =>
    outcomeOf(job, await change("POST", path`/jobs/${job}/vertices/${vertex}/scale`, { tasks })),
  );

/** @param {string} job @param {string} vertex */
export const release = (job, vertex) =>
  act(`Releasing ${vertex}`, async () => {
    await change("POST", path`/jobs/${job}/vertices/${vertex}/release`);
    return `The planner may move ${vertex} again.`;
  });

/** @param {string} job @param {"pause" | "resume"} action */
export const setGoal = (job, action) =>
  act(`Asking ${job} to ${action}`, async () => {
    await change("POST", path`/jobs/${job}/${action}`);
    return `${job} will ${action}.`;
  });

/** @param {string} node */
export const undrain = (node) =>
  act(`Undraining ${node}`, async () => {
    await change("DELETE", path`/nodes/${node}/drain`);
    return `${node} takes work again.`;
  });

/** @param {string} node */
const drain = (node) =>
  act(`Draining ${node}`, async () => {
    await change("PUT", path`/nodes/${node}/drain`);
    for (; store.session; await sleep(500)) {
      /** @type {{drained: boolean, remaining: string[], stuck: string[]} | undefined} */
      const state = await get(path`/nodes/${node}/drain`).catch(() => undefined); // An election does not end a drain.
      if (!state) continue;
      if (!state.drained) return `${node} was undrained meanwhile.`;
      if (state.remaining.length > 0) continue;
      if (state.stuck.length > 0)
        throw new Error(`it takes no new work, but this cannot leave it: ${visible(state.stuck.join("; "))}`);
      return `${node} is drained.`;
    }
    return "";
  });

/** @param {string} node */
export const confirmDrain = (node) =>
  openDialog(() =>
    dialogBody(
      `Drain ${node}?`,
      h("p", null, "Its tasks and copies move to the other nodes, and it stays empty until it is undrained."),
      h(
        "div",
        { class: "controls" },
        button(`Drain ${node}`, () => drain(node), "primary"),
      ),
    ),
  );
