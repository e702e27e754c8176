import { counted, number, total } from "../../lib/format.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { WORKER_STATES } from "../../ui/states.js";

const ALWAYS_LISTED = ["busy", "idle", "owner"];
const WORDS = { owner: "with their owners" };
// In hundredths of the ring. One worker in 5,000 still shows.
const GAP = 0.8;
const LEAST_ARC = 0.6;

export function Fleet({ from }) {
  return html`
    <${Card} title="Workers" note="What they are doing now" actions=${html`<a class="small" href="#/workers">All workers</a>`}>
      <${Loaded} from=${from}>${(fleet) => html`<${States} fleet=${fleet} />`}<//>
    <//>`;
}

function States({ fleet }) {
  const counts = Object.fromEntries(WORKER_STATES.map((state) => [state, fleet.states[state].workers]));
  return html`
    <div class="fleet">
      <div class="ring">
        <${Ring} counts=${counts} />
        <div><span class="figure-value">${number(fleet.online.workers)}</span> <span class="muted small">online</span></div>
      </div>
      <ul class="legend">
        ${WORKER_STATES.filter((state) => counts[state] || ALWAYS_LISTED.includes(state)).map((state) => html`
          <li key=${state} data-state=${state}>
            <a href=${`#/workers?state=${state}`}>${WORDS[state] ?? state}</a> <strong>${number(counts[state])}</strong>
          </li>`)}
      </ul>
    </div>`;
}

function Ring({ counts }) {
  const present = WORKER_STATES.filter((state) => counts[state]);
  const gap = present.length > 1 ? GAP : 0;
  const room = 100 - present.length * (gap + LEAST_ARC);
  let start = 0;
  const arcs = present.map((state) => {
    const [from, length] = [start, LEAST_ARC + (room * counts[state]) / total(counts)];
    start += length + gap;
    return html`
      <circle key=${state} data-state=${state} cx="50" cy="50" r="44" pathLength="100" stroke-dasharray=${`${length} 100`} stroke-dashoffset=${-from} />`;
  });
  return html`<svg viewBox="0 0 100 100" aria-hidden="true">${arcs.length ? arcs : html`<circle cx="50" cy="50" r="44" />`}</svg>`;
}

export function NoWorkers({ offline }) {
  const { isAdmin } = useIdentity();
  const cause = offline ? `${counted(offline, "worker")} ${offline === 1 ? "has" : "have"} gone offline.` : "Any PC or server can be one, behind any NAT.";
  return html`
    <div class="card">
      <${Empty} icon="workers" title="No worker is connected">
        <p>${cause} Jobs wait in the queue until one joins.</p>
        ${isAdmin ? html`<a class="button primary" href="#/workers">Add a worker</a>` : html`<p>An administrator can give you the command that lends a machine.</p>`}
      <//>
    </div>`;
}
