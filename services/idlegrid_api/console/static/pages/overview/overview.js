import { api } from "../../lib/api.js";
import { number } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { html, useRef } from "../../lib/view.js";
import { figure } from "../../ui/chart.js";
import { Choice, Figure, Page } from "../../ui/layout.js";
import { Loaded, Notice } from "../../ui/notices.js";
import { Applications } from "./applications.js";
import { Fleet, NoWorkers } from "./fleet.js";
import { Queue, Throughput } from "./trends.js";
import { Usage } from "./usage.js";

const REFRESH_SECONDS = 5;
const USUAL_PERIOD = "1h";
const PERIODS = new Map([
  ["5m", "5 minutes"], ["15m", "15 minutes"], ["1h", "hour"], ["6h", "6 hours"], ["24h", "24 hours"], ["7d", "7 days"], ["30d", "30 days"],
]);

export default function Overview() {
  const [query, changeQuery] = useQuery();
  const period = PERIODS.has(query.period) ? query.period : USUAL_PERIOD;
  const activity = useActivity(period);
  const fleet = useLive((signal) => api.get("/fleet", {}, { signal }), [], { every: REFRESH_SECONDS });
  // Until a job has run, how to submit one matters more than the empty charts.
  const isNew = activity.data?.total_cpu_seconds === 0;
  const chooser = html`
    <${Choice} label="Period" options=${[...PERIODS.keys()].map((each) => [each, each])} value=${period}
      onChange=${(chosen) => changeQuery({ period: chosen })} />`;
  return html`
    <${Page} title="Overview" summary=${`The whole grid, now and in the last ${PERIODS.get(period)}`} actions=${chooser}>
      ${fleet.data?.online.workers === 0 && html`<${NoWorkers} offline=${fleet.data.states.offline.workers} />`}
      ${isNew && html`<${Applications} />`}
      <${Loaded} from=${activity}>
        ${(data) => html`
          ${data.silent_partitions > 0 && html`
            <${Notice} tone="warning">Part of the grid did not answer, so some users' jobs are missing from these figures.<//>`}
          <${Headlines} activity=${data} fleet=${fleet.data} />
          <div class="overview-row"><${Queue} activity=${data} /><${Fleet} from=${fleet} /></div>
          <div class="overview-row"><${Throughput} activity=${data} /><${Usage} activity=${data} /></div>`}
      <//>
      ${!isNew && (activity.data || activity.error) && html`<${Applications} />`}
    <//>`;
}

/** The old period's figures stay until the new one's have come. */
function useActivity(period) {
  const load = async (signal) => ({ ...(await api.get("/activity", { period }, { signal })), during: `the last ${PERIODS.get(period)}` });
  const live = useLive(load, [period], { every: REFRESH_SECONDS });
  const last = useRef();
  if (live.data || live.error) last.current = live.data;
  return { ...live, data: last.current };
}

function Headlines({ activity, fleet }) {
  const { running, queued, succeeded, failed } = activity;
  const cpus = fleet && html`${number(fleet.online.busy_cpus)} <small>of ${number(fleet.online.cpus)}</small>`;
  return html`
    <div class="figures overview-figures">
      <${Figure} label="CPUs at work" value=${cpus ?? "–"} note=${fleet && `${number(fleet.free_cpus)} free for more`} />
      <${Figure} label="Jobs running" value=${number(running)} note=${`${number(queued)} queued`} />
      <${Figure} label="Jobs succeeded" value=${number(succeeded)} note=${`${number(failed)} failed`} />
      <${Figure} label="CPU hours harvested" value=${figure(activity.cpu_seconds / 3600)}
        note=${`${figure(activity.total_cpu_seconds / 3600)} since the grid began`} />
    </div>`;
}
