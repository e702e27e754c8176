// The ledger. The address has the range, what it is `by`, and the filters `user`, `application` and `group`.

import { api } from "../../lib/api.js";
import { amount, counted } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { TIME_ZONE } from "../../lib/moments.js";
import { useQuery } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Figure, Page } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { useSteady } from "../applications/following.js";
import { Breakdown } from "./breakdown.js";
import { Controls } from "./controls.js";
import { Download } from "./download.js";
import { SUBJECTS, hours } from "./measures.js";
import { PriceList } from "./price_list.js";
import { PERIODS, periodFor, rangeIn } from "./ranges.js";
import { Trend } from "./trend.js";

const REFRESH_SECONDS = 30;
const MOST_ROWS = 1000;

export default function Usage() {
  const [query] = useQuery();
  const { isAdmin, administers } = useIdentity();
  const seesOthers = isAdmin || administers.length > 0;
  const by = [...SUBJECTS, ...PERIODS].includes(query.by) ? query.by : seesOthers ? "user" : "application";
  const range = rangeIn(query);
  const { user, application, group } = query;
  const scope = { since: range.since.toISOString(), until: range.until.toISOString(), time_zone: TIME_ZONE, user, application, group };
  const report = useSteady(useLive((signal) => read(scope, range, by, signal), [JSON.stringify(scope), by], { every: REFRESH_SECONDS }));
  const whose = isAdmin ? "Everyone's jobs" : seesOthers ? "Your jobs, and others' on the groups that you administer" : "Your jobs";
  return html`
    <${Page} title="Usage" summary=${`${whose}. An attempt counts once it has ended`} actions=${html`<${Download} scope=${scope} by=${by} />`}>
      <${Controls} range=${range} />
      <${Loaded} from=${report}>
        ${(data) => html`
          <div class="stack report" aria-busy=${report.isStale}>
            <${Totals} total=${data.table.total} />
            ${data.periods.rows.length > 0 && html`<${Trend} key="trend" ...${data} />`}
            <${Breakdown} key="breakdown" report=${data.table} by=${by} />
          </div>`}
      <//>
      <${PriceList} />
    <//>`;
}

/** `periods` has each bar of the chart, and `parts` the largest of what they are made of. */
async function read(scope, range, by, signal) {
  const period = periodFor(range, by);
  const get = (dimensions, limit) => api.get("/usage", { ...scope, by: dimensions.join(), limit }, { signal });
  const periods = get([period]);
  const [table, parts] = await Promise.all([by === period ? periods : get([by], MOST_ROWS), SUBJECTS.includes(by) && get([period, by], MOST_ROWS), periods]);
  return { range, period, table, parts, periods: await periods };
}

function Totals({ total }) {
  return html`
    <div class="figures overview-figures">
      <${Figure} label="Cost" value=${amount(total.cost)}
        note=${total.reservation_cost > 0 ? `${amount(total.reservation_cost)} of it for reservations` : `for ${counted(total.attempts, "attempt")}`} />
      <${Figure} label="CPU-hours" value=${hours(total.cpu_seconds)} note=${`${hours(total.measured_cpu_seconds)} really computed`} />
      <${Figure} label="GiB-hours" value=${hours(total.memory_byte_seconds / 2 ** 30)} note="of memory" />
      <${Figure} label="GPU-hours" value=${hours(total.gpu_seconds)} />
    </div>`;
}
