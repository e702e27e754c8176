// Cancel, hold, release and retry, for an application, a step or a job.

import { api } from "../../lib/api.js";
import { counted } from "../../lib/format.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";

const ACTIONS = [
  { name: "retry", text: "Retry", done: "Queued again", from: ["failed", "cancelled"] },
  { name: "release", text: "Release", done: "Released", from: ["held"] },
  { name: "hold", text: "Hold", done: "Held", from: ["waiting", "queued", "running", "suspended"] },
  { name: "cancel", text: "Cancel", done: "Cancelled", from: ["waiting", "queued", "running", "suspended", "held"] },
];

/** Those that apply to `counts`, which is by state. `address` is such as `/applications/17` or `/jobs/17_3`. */
export function Actions({ address, name, application, counts, onDone, small = false }) {
  const { user, isAdmin } = useIdentity();
  if (!isAdmin && user !== application.owner) return null;
  // What the budget holds is released by raising that.
  const applies = ({ name, from }) => from.some((state) => counts[state]) && !(name === "release" && application.service_level?.held);
  return ACTIONS.filter(applies).map((action) => {
    const run = async () => {
      const { changed } = await api.post(`${address}/${action.name}`);
      onDone();
      return `${action.done}: ${counted(changed, "job")}.`;
    };
    const confirm = action.name === "cancel" && {
      title: `Cancel ${name}?`,
      text: "What is running is stopped, and what has not begun never will. Results so far are kept.",
      verb: "Cancel it",
    };
    const style = [small && "small", confirm && "danger"].filter(Boolean).join(" ");
    return html`<${Action} key=${action.name} class=${style} run=${run} confirm=${confirm}>${action.text}<//>`;
  });
}
