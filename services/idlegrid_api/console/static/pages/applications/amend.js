// Setting, changing and lifting an application's deadline and budget.

import { api, path } from "../../lib/api.js";
import { amount } from "../../lib/format.js";
import { typedMoment } from "../../lib/moments.js";
import { useIdentity } from "../../lib/session.js";
import { html, useState } from "../../lib/view.js";
import { Dialog, Opener } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";
import { toast } from "../../ui/toasts.js";
import { decimal, parsed } from "../operating/settings.js";
import { LevelFields, termsFrom } from "../submitting/terms.js";

// Of the predicted cost, since jobs are held again if that was only a little low.
const MARGIN = 1.2;

export function Amend({ application, onDone, children, ...button }) {
  return html`<${Opener} dialog=${(close) => html`<${Amending} application=${application} onDone=${onDone} onClose=${close} />`} ...${button}>${children}<//>`;
}

function Amending({ application: { id, service_level: level }, onDone, onClose }) {
  const [texts] = useState({ deadline: level?.deadline ? typedMoment(level.deadline) : "", budget: String(level?.budget ?? ""), reserve: Boolean(level?.reserve) });
  // Only what was changed is sent: a deadline that has passed could not be set again.
  const save = async (fields) => {
    const { deadline = null, budget = null, reserve = false } = termsFrom(fields);
    const changes = {
      ...(fields.deadline.trim() !== texts.deadline && { deadline }),
      ...(fields.budget.trim() !== texts.budget && { budget }),
      ...(reserve !== texts.reserve && { reserve }),
    };
    if (Object.keys(changes).length) await amend(id, changes, onDone);
    onClose();
  };
  return html`
    <${Dialog} title="Deadline and budget" wide onClose=${onClose}>
      <${Form} verb="Save" onSubmit=${save} onCancel=${onClose}>
        <p class="muted">An empty field means none. The budget is for all of the application, with what is spent.</p>
        <${LevelFields} unset="None" texts=${texts} />
      <//>
    <//>`;
}

export function RaiseBudget({ application: { id, owner, service_level: level }, onDone, small = false }) {
  const { user, isAdmin } = useIdentity();
  if (!level?.held || (!isAdmin && user !== owner)) return null;
  const { budget, spent, predicted_cost: predicted } = level;
  const suggested = Number((MARGIN * Math.max(predicted ?? 2 * spent, spent, budget)).toPrecision(2));
  const hint = `It is ${amount(budget)}, and ${amount(spent)} is spent.${predicted === null ? "" : ` All of it is predicted to cost ${amount(predicted)}.`}`;
  const save = (fields) => amend(id, { budget: parsed({ label: "Budget", parse: decimal }, fields.budget.trim()) }, onDone);
  const dialog = (close) => html`
    <${Dialog} title="Raise the budget" onClose=${close}>
      <${Form} verb="Raise it" onSubmit=${(fields) => save(fields).then(close)} onCancel=${close}>
        <${Field} label="Budget" name="budget" inputmode="decimal" required defaultValue=${suggested || ""} hint=${hint} />
      <//>
    <//>`;
  return html`<${Opener} class=${small ? "primary small" : "primary"} dialog=${dialog}>Raise the budget<//>`;
}

async function amend(id, changes, onDone) {
  const { service_level: level } = await api.patch(path`/applications/${id}/service-level`, changes);
  onDone();
  if (level?.held) toast("Saved, but its jobs stay held: the budget is too low for them.", "warning");
  else toast("Saved.");
}
