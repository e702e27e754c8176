// What the planner makes of a draft. It is asked only on request, since a plan is work for the scheduler.

import { api } from "../../lib/api.js";
import { amount, duration, sentence } from "../../lib/format.js";
import { html, useState } from "../../lib/view.js";
import { useTask } from "../../ui/forms.js";
import { Notice } from "../../ui/notices.js";
import { Verdict } from "../applications/service_level.js";

const ASSUMPTIONS_SHOWN = 3;

export function Prediction({ workflow, isStale }) {
  const [answered, setAnswered] = useState({});
  const task = useTask(async () => {
    setAnswered({ workflow, ...(await api.post("/plans", workflow).then((plan) => ({ plan }), (error) => ({ error }))) });
  });
  const { plan, error } = answered.workflow === workflow ? answered : {};
  return html`
    <div class="row spread">
      <button type="button" class="small" aria-disabled=${task.isBusy || isStale} onClick=${() => isStale || task.run()}>Predict time and cost</button>
      <span role="status">${plan && html`About <strong>${duration(plan.makespan)}</strong>, for <strong>${amount(plan.cost)}</strong>`}</span>
    </div>
    ${error && html`<${Notice} tone="warning"><span class="lines">${sentence(error.message)}</span><//>`}
    ${plan?.service_level
      ? html`<${Verdict} level=${plan.service_level} />`
      : plan?.assumptions.slice(0, ASSUMPTIONS_SHOWN).map((each) => html`<p class="muted small lines">${sentence(each)}</p>`)}`;
}
