import { queryText } from "../../lib/api.js";
import { amount, counted, number } from "../../lib/format.js";
import { useQuery } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Card, Choice } from "../../ui/layout.js";
import { Empty } from "../../ui/notices.js";
import { Table } from "../../ui/table.js";
import { Pager, pageOf } from "../operating/finding.js";
import { MEASURES, NO_GROUP, SUBJECTS, hours, subjectOf, titleOf } from "./measures.js";
import { PERIODS, periodNames } from "./ranges.js";

/** `by` is what has been chosen. The report may still be of the choice before. */
export function Breakdown({ report, by }) {
  const [query, changeQuery] = useQuery();
  const { by: [dimension], total, omitted_rows: omitted } = report;
  const isPeriod = PERIODS.includes(dimension);
  const rows = isPeriod ? report.rows.toReversed() : report.rows.toSorted((one, other) => other.cost - one.cost);
  const measured = ["cpu", "memory", "gpu"].map((name) => MEASURES.get(name)).filter(({ of }, at) => at === 0 || of(total) > 0);
  const columns = [
    { title: titleOf(dimension), cell: (row) => (isPeriod ? periodNames(row.period, dimension).heading : html`<${Subject} row=${row} dimension=${dimension} />`) },
    { title: "Attempts", numeric: true, minor: true, cell: (row) => number(row.attempts) },
    ...measured.map(({ title, of, format }, at) => ({ title, numeric: true, minor: at > 0, cell: (row) => format(of(row)) })),
    total.reserved_cpu_seconds > 0 && { title: "Reserved CPU-hours", numeric: true, minor: true, cell: (row) => hours(row.reserved_cpu_seconds) },
    { title: "Cost", numeric: true, cell: (row) => amount(row.cost) },
    total.cost > 0 && { title: "Share of the cost", minor: true, class: "share", cell: (row) => html`<${Share} of=${row.cost / total.cost} />` },
  ];
  const chooser = html`
    <${Choice} label="By" options=${[...SUBJECTS, ...PERIODS].map((each) => [each, titleOf(each)])} value=${by}
      onChange=${(chosen) => changeQuery({ by: chosen, page: null })} />`;
  const empty = html`<${Empty} icon="usage" title="Nothing was used">A longer range may have some. Jobs that are still running are not here yet.<//>`;
  const note = omitted > 0 && `The ${number(rows.length)} costliest. The totals and the CSV have the other ${counted(omitted, dimension)} too`;
  return html`
    <${Card} title=${`By ${dimension}`} note=${note} actions=${chooser} flush>
      <${Table} label="Usage" columns=${columns.filter(Boolean)} rows=${pageOf(rows, query)} empty=${empty} />
      <${Pager} total=${rows.length} />
    <//>`;
}

/** It leads to the report of that one alone. */
function Subject({ row, dimension }) {
  const [query] = useQuery();
  const { user } = useIdentity();
  const value = dimension === "group" ? row.group ?? NO_GROUP : row[dimension];
  if (value === null) return html`<span class="lines">${subjectOf(row, dimension)}</span>`;
  const by = ["application", "group", "user"].find((each) => each !== dimension && !query[each]) ?? "day";
  return html`
    <a class="lines" href=${`#/usage${queryText({ ...query, [dimension]: value, by, page: null })}`}>${subjectOf(row, dimension)}</a>
    ${dimension === "application" && row.user !== user && html` <span class="muted small lines">of ${row.user}</span>`}`;
}

function Share({ of: share }) {
  return html`<div><div class="usage-bar"><span style=${{ width: `${100 * share}%` }} /></div><span class="usage-share muted small">${number(100 * share)}%</span></div>`;
}
