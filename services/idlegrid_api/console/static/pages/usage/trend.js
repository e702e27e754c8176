import { useQuery } from "../../lib/router.js";
import { html, useMemo } from "../../lib/view.js";
import { Chart, ChartLegend } from "../../ui/chart.js";
import { Card, Choice } from "../../ui/layout.js";
import { MEASURES, subjectOf } from "./measures.js";
import { periodNames, startsOf } from "./ranges.js";

const COLOURS = ["accent", "teal", "amber", "purple", "green"].map((name) => `var(--${name})`);
const ROUNDING = 1e-9;

export function Trend({ range, period, table, periods, parts }) {
  const [query, changeQuery] = useQuery();
  const offered = [...MEASURES].filter(([, { of }]) => of(table.total) > 0);
  const [name, measure] = offered.find(([each]) => each === query.measure) ?? offered[0] ?? [...MEASURES][0];
  const { bars, series } = useMemo(() => {
    const starts = startsOf(range, period);
    return { bars: starts.map((start) => periodNames(start, period)), series: seriesOf(starts, { table, periods, parts }, measure) };
  }, [periods, name]);
  const chooser = offered.length > 1 && html`
    <${Choice} label="Measure" options=${offered.map(([each, { title }]) => [each, title])} value=${name} onChange=${(each) => changeQuery({ measure: each })} />`;
  return html`
    <${Card} title=${`${measure.title} by the ${period}`} actions=${chooser}>
      <div class="stack trend">
        <${Chart} label=${`${measure.title} by the ${period}`} bars=${bars} series=${series} format=${measure.format} />
        ${parts && html`<${ChartLegend} series=${series} />`}
      </div>
    <//>`;
}

/** The largest few by name, and what is left of each bar. */
function seriesOf(starts, { table, periods, parts }, { title, of }) {
  const valuesOf = (rows) => {
    const values = starts.map(() => 0);
    for (const row of rows) values[Math.max(0, starts.findLastIndex((start) => start <= Date.parse(row.period)))] += of(row);
    return values;
  };
  const whole = valuesOf(periods.rows);
  if (!parts) return [{ name: title, colour: COLOURS[0], values: whole }];
  const subject = (row) => subjectOf(row, table.by[0]);
  const largest = table.rows.filter((row) => of(row) > 0).toSorted((one, other) => of(other) - of(one)).slice(0, COLOURS.length).map(subject);
  const named = largest.map((name, at) => ({ name, colour: COLOURS[at], values: valuesOf(parts.rows.filter((row) => subject(row) === name)) }));
  const rest = whole.map((value, at) => Math.max(0, named.reduce((left, { values }) => left - values[at], value)));
  const hasRest = !named.length || rest.some((value, at) => value > ROUNDING * whole[at]);
  return hasRest ? [...named, { name: "All others", colour: "var(--slate)", values: rest }] : named;
}
