// States, in their colours. An element with `data-state` has that state's colour as `--state`.

import { number, total } from "../lib/format.js";
import { html } from "../lib/view.js";

export const JOB_STATES = ["succeeded", "failed", "cancelled", "skipped", "running", "suspended", "held", "queued", "waiting"];
export const WORKER_STATES = ["busy", "idle", "owner", "paused", "draining", "quarantined", "offline"];

export function Badge({ state, children }) {
  return html`<span class="badge" data-state=${state}>${children ?? state}</span>`;
}

/** `counts` is by state. */
export function StateBar({ counts, order = JOB_STATES }) {
  const present = order.filter((state) => counts[state]);
  const label = present.map((state) => `${number(counts[state])} ${state}`).join(", ") || "none";
  return html`
    <div class="state-bar" role="img" aria-label=${label} title=${label}>
      ${present.map((state) => html`<span key=${state} data-state=${state} style=${{ flexGrow: (100 * counts[state]) / total(counts) }} />`)}
    </div>`;
}

export function Legend({ counts, order = JOB_STATES }) {
  return html`
    <ul class="legend">
      ${order.filter((state) => counts[state]).map((state) => html`
        <li key=${state} data-state=${state}><strong>${number(counts[state])}</strong> ${state}</li>`)}
    </ul>`;
}
