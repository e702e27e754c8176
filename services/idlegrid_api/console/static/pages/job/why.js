import { api, path } from "../../lib/api.js";
import { counted, number, sentence, withLocalTimes } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";

export function Why({ job }) {
  const why = useLive((signal) => api.get(path`/jobs/${job.id}/why`, {}, { signal }), [job.id, job.state], { every: 5 });
  return html`<${Card} title="Why it is waiting"><${Loaded} from=${why}>${(data) => html`<${Explanation} of=${data} />`}<//><//>`;
}

function Condition({ expression, hint }) {
  return html`<code class="lines">${expression}</code>${hint && html`<p class="muted small lines">${hint}</p>`}`;
}

/** The answer to any `why`. */
export function Explanation({ of: { message, never, workers, clauses, refusals, doubts } }) {
  const passing = ({ matching_workers: count }) => html`<${Badge} state=${count ? "good" : "bad"}>${number(count)} of ${number(workers)}<//>`;
  const needs = [
    { title: "The job needs", cell: Condition },
    { title: "Workers that pass", numeric: true, cell: passing },
  ];
  const refused = [
    { title: "Not met", cell: Condition },
    { title: "Set by", cell: (each) => each.source },
    { title: "Refusals", numeric: true, cell: (each) => html`<span title=${each.names.join(", ")}>${counted(each.count, "refusal")}</span>` },
  ];
  return html`
    <div class="stack">
      <${Notice} tone=${never ? "warning" : "info"}><span class="lines">${sentence(withLocalTimes(message))}</span><//>
      ${clauses.length > 0 && html`<div class="card"><${Table} label="Conditions" columns=${needs} rows=${clauses} /></div>`}
      ${refusals.length > 0 && html`<div class="card"><${Table} label="Refusals" columns=${refused} rows=${refusals} /></div>`}
      ${doubts.map((doubt) => html`<p class="muted lines">${sentence(doubt)}</p>`)}
    </div>`;
}
