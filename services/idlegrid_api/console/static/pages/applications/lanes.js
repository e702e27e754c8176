// The geometry of the timeline. Times are in milliseconds, and a `view` is `[from, to]`.

const LANE = { least: 3, most: 16 };
const ROW = { least: 30, usual: 96, padding: 6 };
const LEAST_BAR = 2;
const REACH = 8;
const SHORTEST_VIEW = 10;
const TICKS = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * 1e3, n * 6e4]), ...[1, 2, 3, 6, 12, 24, 48, 168, 720].map((n) => n * 36e5)]
  .sort((a, b) => a - b);

/** Workers by name, each with its attempts as `bars`, by their starts. Those that overlap are in different lanes. */
export function rowsOf(attempts, now) {
  const bars = attempts.map((each) => {
    const from = Date.parse(each.started);
    const to = Math.max(from, each.ended ? Date.parse(each.ended) : each.outcome ? from : now);
    return { ...each, key: `${each.job} ${each.attempt} ${each.worker}`, state: each.outcome ?? "running", from, to };
  });
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return [...Map.groupBy(bars.sort((a, b) => a.from - b.from), (bar) => bar.worker)]
    .map(([worker, own]) => ({ worker, bars: own, lanes: assignLanes(own) }))
    .sort((a, b) => compare(a.worker, b.worker));
}

function assignLanes(bars) {
  const freeAt = [];
  for (const bar of bars) {
    const free = freeAt.findIndex((time) => time <= bar.from);
    bar.lane = free < 0 ? freeAt.length : free;
    freeAt[bar.lane] = bar.to;
  }
  return freeAt.length;
}

export function extentOf(rows) {
  const bars = rows.flatMap((row) => row.bars);
  const from = bars.reduce((least, bar) => Math.min(least, bar.from), Infinity);
  return [from, bars.reduce((most, bar) => Math.max(most, bar.to), from + SHORTEST_VIEW)];
}

/** Gives the rows with their `top` and `height`, and the bars that are in view with `x`, `y`, `width` and `height`. */
export function arrange(rows, [from, to], width) {
  const xOf = (time) => Math.min(1, Math.max(0, (time - from) / (to - from))) * (width - LEAST_BAR);
  let bottom = 0;
  return rows.map(({ worker, bars, lanes }) => {
    const lane = Math.max(LANE.least, Math.min(LANE.most, Math.floor(ROW.usual / lanes)));
    const [top, height] = [bottom, Math.max(ROW.least, lanes * lane + 2 * ROW.padding)];
    bottom += height;
    const first = top + Math.round((height - lanes * lane) / 2);
    const gap = lane > 6 ? 2 : 1;
    const placed = bars.filter((bar) => bar.to >= from && bar.from <= to).map((bar) => (
      { ...bar, x: xOf(bar.from), y: first + bar.lane * lane, width: Math.max(LEAST_BAR, xOf(bar.to) - xOf(bar.from) - 1), height: lane - gap }));
    return { worker, top, height, bars: placed };
  });
}

/** The nearest within reach, since a short attempt is hard to hit. */
export function barAt(rows, x, y) {
  const outside = (at, start, length) => Math.max(0, start - at, at - start - length);
  let [found, least] = [undefined, REACH];
  for (const bar of rows.find((row) => y < row.top + row.height)?.bars ?? []) {
    const distance = Math.hypot(outside(x, bar.x, bar.width), outside(y, bar.y, bar.height));
    if (distance <= least) [found, least] = [bar, distance];
  }
  return found;
}

/** Where a key leads from a bar: along its worker's attempts, or to the next worker's at about the same time. */
export function barAfter(rows, bar, key) {
  const filled = rows.filter((row) => row.bars.length);
  const at = filled.findIndex((row) => row.worker === bar?.worker);
  if (at < 0) return filled[0]?.bars[0];
  const { bars } = filled[at];
  const nearest = (row) => row?.bars.reduce((best, each) => (Math.abs(each.from - bar.from) < Math.abs(best.from - bar.from) ? each : best));
  const place = bars.indexOf(bar);
  const ways = { ArrowLeft: bars[place - 1], ArrowRight: bars[place + 1], Home: bars[0], End: bars.at(-1), ArrowUp: nearest(filled[at - 1]), ArrowDown: nearest(filled[at + 1]) };
  return ways[key] ?? bar;
}

/** A view of that length about `middle`, kept within `extent`; or null for all of it. */
export function viewAround(middle, wanted, [first, last]) {
  const length = Math.max(SHORTEST_VIEW, wanted);
  if (length >= last - first) return null;
  const from = Math.min(last - length, Math.max(first, middle - length / 2));
  return [from, from + length];
}

/** Round times by the local clock, `most` at most, each as `{time, text}`. */
export function ticksOf([from, to], most) {
  const step = TICKS.find((each) => (to - from) / each <= most) ?? (to - from) / most;
  const offset = new Date(from).getTimezoneOffset() * 6e4;
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const style = step >= 864e5 ? { month: "short", day: "numeric" }
    : step >= 6e4 ? { ...clock, weekday: to - from > 432e5 ? "short" : undefined }
      : { ...clock, second: "2-digit", fractionalSecondDigits: step < 100 ? 3 : step < 1000 ? 1 : undefined };
  const { format } = new Intl.DateTimeFormat(undefined, style);
  const ticks = [];
  for (let time = Math.ceil((from - offset) / step) * step + offset; time <= to; time += step) ticks.push({ time, text: format(time) });
  return ticks;
}
