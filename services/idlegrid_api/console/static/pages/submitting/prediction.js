// What the planner makes of a draft. It is asked only on request, since a plan is work for the scheduler.

import { api } from "../../lib/api.js";
import { secondsUntil } from "../../lib/clock.js";
import { amount, duration, sentence } from "../../lib/format.js";
import { html, useMemo, useState } from "../../lib/view.js";
import { useTask } from "../../ui/forms.js";
import { Notice } from "../../ui/notices.js";
import { Assumptions, Verdict } from "../applications/service_level.js";

export function Prediction({ workflow, isStale }) {
  const [answered, setAnswered] = useState({});
  const task = useTask(async () => {
    setAnswered({ workflow, ...(await api.post("/plans", workflow).then((plan) => ({ plan }), (error) => ({ error }))) });
  });
  const { plan, error } = answered.workflow === workflow ? answered : {};
  return html`
    <div class="row spread">
      <button type="button" class="small" aria-disabled=${task.isBusy || isStale} onClick=${() => isStale || task.run()}>Predict time and cost</button>
      <span role="status">${plan && html`<${Figures} plan=${plan} />`}</span>
    </div>
    ${error && html`<${Notice} tone="warning"><span class="lines">${sentence(error.message)}</span><//>`}
    ${plan?.service_level && html`<${Verdict} level=${plan.service_level} />`}
    ${plan && html`<${Assumptions} of=${plan.assumptions} />`}`;
}

// A service level's prediction also counts the wait for other users' jobs.
function Figures({ plan: { makespan, cost, service_level: level } }) {
  const seconds = useMemo(() => (level?.predicted_end ? secondsUntil(level.predicted_end) : makespan), [level, makespan]);
  return html`About <strong>${duration(Math.max(1, seconds))}</strong>, for <strong>${amount(level?.predicted_cost ?? cost)}</strong>`;
}
