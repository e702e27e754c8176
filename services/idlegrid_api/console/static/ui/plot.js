// uPlot, in the console's colours.

import uPlot from "../vendor/uplot/uPlot.esm.js";

const HEIGHT = 190;
// Room for the longest time, such as "12:30:45 PM".
const LABEL_PIXELS = 80;
const CUT_OFF_PIXELS = 14;
const WIDEST_BAR = 56;
const TICK_PIXELS = 80;
const DAY = 86_400;
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** The series are stacked, the first at the bottom. `onPoint` is given the index under the pointer, or null. */
export function createPlot(element, { series, bars, isWhole, onPoint }, data) {
  const colour = (value) => resolved(element, value);
  const axis = { stroke: colour("var(--muted)"), font: `11.5px ${getComputedStyle(element).fontFamily}`, ticks: { show: false } };
  const options = {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [10, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: { y: { range: (_, least, most) => [0, most > (isWhole ? 1 : 0) ? uPlot.rangeNum(0, most, 0.1, true)[1] : 1] } },
    axes: [
      { ...axis, size: 26, space: LABEL_PIXELS, grid: { show: false }, values: timeLabels },
      {
        ...axis,
        size: 42,
        space: 36,
        ...(isWhole && { incrs: WHOLE_STEPS }),
        grid: { stroke: colour("var(--line)"), width: 1 },
        values: (_, splits) => splits.map(compact.format),
      },
    ],
    // Drawn from the top down, so that a series that is at zero does not hide the line beneath it.
    series: [{}, ...series.toReversed().map((each) => ({
      stroke: colour(each.colour),
      fill: colour(`color-mix(in srgb, ${each.colour} ${each.isRare ? 70 : 22}%, transparent)`),
      // A line along zero would look as if there were always some.
      width: each.isRare ? 0 : 1.5,
      points: { show: false },
    }))],
    bands: series.slice(1).map((_, at) => ({ series: [at + 1, at + 2] })),
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx)] },
  };
  const plot = new uPlot(bars ? asBars(options, bars) : options, data, element);
  const resizing = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
  resizing.observe(element);
  plot.hooks.destroy = [() => resizing.disconnect()];
  return plot;
}

// Each is drawn over the taller one before it.
function asBars({ scales, axes: [across, up], series: [first, ...others], ...options }, bars) {
  const paths = uPlot.paths.bars({ size: [0.72, WIDEST_BAR] });
  const splits = (plot) => [...bars.keys()].filter((at) => at % Math.ceil((bars.length * TICK_PIXELS) / plot.width) === 0);
  return {
    ...options,
    scales: { ...scales, x: { time: false, range: [-0.5, bars.length - 0.5] } },
    axes: [{ ...across, splits, values: (_, places) => places.map((at) => bars[at].tick) }, { ...up, size: 56 }],
    series: [first, ...others.map((each) => ({ ...each, paths, fill: each.stroke, width: 0 }))],
    bands: [],
  };
}

/** As uPlot wants it: the times, then each series' upper edge, from the top down. */
export function stacked(times, series) {
  const edges = [];
  for (const { values } of series) edges.unshift(values.map((value, at) => (value == null ? null : value + (edges[0]?.[at] ?? 0))));
  return [times, ...edges];
}

// A canvas knows neither variables nor `light-dark`.
function resolved(element, colour) {
  const probe = element.appendChild(document.createElement("span"));
  probe.style.color = colour;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function timeLabels(plot, splits, axis, space, step) {
  return splits.map((seconds) => {
    if (plot.valToPos(plot.scales.x.max, "x") - plot.valToPos(seconds, "x") < CUT_OFF_PIXELS) return null;
    const time = new Date(seconds * 1000);
    const isDate = step >= DAY || (step >= 3600 && time.getHours() === 0);
    return time.toLocaleString(undefined, isDate ? { month: "short", day: "numeric" } : { timeStyle: step < 60 ? "medium" : "short" });
  });
}
