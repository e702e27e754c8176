// Steps that are not drawn as a graph: a loop's iterations, or very many.

import { number } from "../../lib/format.js";
import { html, useState } from "../../lib/view.js";
import { Empty } from "../../ui/notices.js";
import { JOB_STATES } from "../../ui/states.js";
import { Pager, pageStart } from "./pager.js";
import { titleOf } from "./step_tree.js";

const PAGE = 20;

export function StepList({ steps, box }) {
  const [filter, setFilter] = useState({ text: "", state: "", start: 0 });
  const byState = Map.groupBy(steps, (step) => step.state);
  const text = filter.text.trim().toLowerCase();
  const matching = (filter.state ? byState.get(filter.state) ?? [] : steps).filter((step) => titleOf(step).toLowerCase().includes(text));
  const start = pageStart(filter.start, matching.length, PAGE);
  const change = (name) => (event) => setFilter({ ...filter, start: 0, [name]: event.currentTarget.value });
  return html`
    <div class="step-list stack">
      ${steps.length > PAGE && html`
        <div class="row">
          <input type="search" aria-label="Find a step" placeholder="Find a step" value=${filter.text} onInput=${change("text")} />
          <select aria-label="State of the steps" value=${filter.state} onChange=${change("state")}>
            <option value="">Any state</option>
            ${JOB_STATES.filter((state) => byState.has(state) || state === filter.state).map((state) => html`
              <option key=${state} value=${state}>${state} (${number(byState.get(state)?.length ?? 0)})</option>`)}
          </select>
        </div>`}
      ${matching.length
        ? html`<ul aria-label="Steps">${matching.slice(start, start + PAGE).map((step) => html`<li key=${step.name}>${box(step)}</li>`)}</ul>`
        : html`<${Empty} icon="search" title="No step matches" />`}
    </div>
    <${Pager} label="Pages of steps" start=${start} count=${matching.length} size=${PAGE} onChange=${(to) => setFilter({ ...filter, start: to })} />`;
}
