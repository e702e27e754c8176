// Running again the jobs of one cause of failure, with a higher limit if that was the cause.

import { api, path } from "../../lib/api.js";
import { counted, duration, size } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { Dialog, Opener } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";
import { toast } from "../../ui/toasts.js";
import { canRetry } from "./step_tree.js";

// The most steps that the grid names for a cause.
const STEPS_NAMED = 5;

// `unit` is that of the attribute in the job's ad.
const LIMITS = new Map([
  ["out-of-memory", { key: "memory", more: "memory", label: "Memory", attribute: "RequestMemory", unit: 2 ** 20, format: size, example: "4G" }],
  ["out-of-disk", { key: "disk", more: "disk", label: "Disk", attribute: "RequestDisk", unit: 2 ** 10, format: size, example: "20G" }],
  ["timeout", { key: "timeout", more: "time", label: "Timeout", attribute: "Timeout", unit: 1, format: duration, example: "2h" }],
]);

export function Remedy({ application, tree, cause, isSampled, onDone }) {
  const steps = cause.steps.map((name) => tree.get(name)).filter(Boolean);
  const isHeld = cause.state === "held";
  if (!isHeld && (cause.reason === "condition-invalid" || !steps.some(canRetry))) return null;
  const [action, verb] = isHeld ? ["release", "Release"] : ["retry", "Retry"];
  const limit = isHeld ? undefined : LIMITS.get(cause.reason);
  const scope = scopeOf(application.id, cause, isSampled);
  const title = limit ? `Retry with more ${limit.more}` : verb;
  const run = async (fields) => {
    let changed = 0;
    for (const address of scope.addresses) changed += (await api.post(`${address}/${action}`, limit && fields)).changed;
    toast(`${isHeld ? "Released" : "Queued again"}: ${counted(changed, "job")}.`);
    onDone();
  };
  const dialog = (close) => html`
    <${Dialog} title=${title} onClose=${close}>
      <${Form} verb=${verb} onSubmit=${(fields) => run(fields).then(close)} onCancel=${close}>
        <p class="lines">${scope.text}</p>
        ${limit && html`<${NewLimit} limit=${limit} steps=${steps} />`}
      <//>
    <//>`;
  return html`<${Opener} class="small" dialog=${dialog}>${title}<//>`;
}

/** The grid acts on a job, a step or an application. This is the least of those that covers the cause. */
function scopeOf(id, { state, count, examples, steps }, isSampled) {
  if (!isSampled && count === examples.length) {
    return { addresses: examples.map((job) => path`/jobs/${job}`), text: `This applies to ${examples.join(", ")}.` };
  }
  const every = `This applies to every ${state === "held" ? "held" : "failed or cancelled"} job`;
  if (steps.length >= STEPS_NAMED) return { addresses: [path`/applications/${id}`], text: `${every} of the application, whatever its cause.` };
  return { addresses: steps.map((step) => path`/jobs/${`${id}:${step}`}`), text: `${every} of ${steps.join(", ")}, whatever its cause.` };
}

function NewLimit({ limit: { key, label, attribute, unit, format, example }, steps }) {
  const present = Math.max(...steps.map((step) => Number(step.attributes?.[attribute]) * unit || 0));
  const hint = `${present ? `It was ${format(present)}. ` : ""}Give a unit, as in ${example}. It holds for all of a step's jobs from now on.`;
  return html`<${Field} name=${key} label=${label} hint=${hint} required defaultValue=${present ? format(2 * present).replace(",", "") : ""} />`;
}
