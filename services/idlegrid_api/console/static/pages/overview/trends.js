// The queue and the throughput, over time.

import { html, useMemo } from "../../lib/view.js";
import { Chart, ChartLegend } from "../../ui/chart.js";
import { Card } from "../../ui/layout.js";

// With finer steps, each has too few ends for a rate to be more than noise.
const MOST_STEPS = 90;
const RATES = [["second", 1], ["minute", 60], ["hour", 3600]];

export function Queue({ activity }) {
  const { times, series } = useMemo(() => {
    const steps = stepsOf(activity);
    return {
      times: steps.map((step) => step.time),
      series: [
        { name: "running", colour: "var(--blue)", values: steps.map((step) => step.running) },
        { name: "queued", colour: "var(--slate)", values: steps.map((step) => step.queued) },
      ],
    };
  }, [activity]);
  return html`
    <${Card} title="Queue" note="Jobs, on average" actions=${html`<${ChartLegend} series=${series} />`}>
      <${Chart} label=${`Jobs in ${activity.during}`} times=${times} series=${series} isWhole />
    <//>`;
}

export function Throughput({ activity }) {
  const { times, series, unit } = useMemo(() => {
    const steps = stepsOf(activity);
    const peak = Math.max(...steps.map((step) => step.succeeded + step.failed));
    const [name, seconds] = RATES.find(([, length]) => peak * length >= 10) ?? RATES[peak ? 2 : 1];
    return {
      unit: name,
      times: steps.map((step) => step.time),
      series: [
        { name: "failed", colour: "var(--red)", isRare: true, values: steps.map((step) => step.failed * seconds) },
        { name: "succeeded", colour: "var(--green)", values: steps.map((step) => step.succeeded * seconds) },
      ],
    };
  }, [activity]);
  return html`
    <${Card} title="Throughput" note=${`Jobs ended per ${unit}`} actions=${html`<${ChartLegend} series=${series.toReversed()} />`}>
      <${Chart} label=${`Jobs ended per ${unit} in ${activity.during}`} unit=${`per ${unit}`} times=${times} series=${series} />
    <//>`;
}

/** Averages, and ends per second, each at its step's end. Steps keep to the clock, so the past keeps its shape. */
function stepsOf({ points, interval }) {
  const length = interval * Math.ceil((points.length - 1) / MOST_STEPS || 1);
  const startOf = (point) => new Date(point.time) / 1000;
  const groups = [...Map.groupBy(points, (point) => Math.floor(startOf(point) / length)).values()];
  const sum = (group, of) => group.reduce((so, point) => so + of(point), 0);
  // One job in the first moment of a step is no burst.
  if (groups.length > 1 && sum(groups.at(-1), (point) => point.seconds) < length / 2) groups.at(-2).push(...groups.pop());
  return groups.map((group) => {
    const perSecond = (of) => sum(group, of) / (sum(group, (point) => point.seconds) || 1);
    return {
      time: startOf(group.at(-1)) + group.at(-1).seconds,
      queued: perSecond((point) => point.queued * point.seconds),
      running: perSecond((point) => point.running * point.seconds),
      succeeded: perSecond((point) => point.succeeded),
      failed: perSecond((point) => point.failed),
    };
  });
}
