// The days that a report is for, and the periods into which they fall, all by the browser's clock.

import { startOfDay, typedMoment } from "../../lib/moments.js";

const DAY_MS = 864e5;
const MOST_BARS = 120;
const USUAL_RANGE = "7d";

export const PERIODS = ["hour", "day", "week", "month"];

const firstOfMonth = (time, monthsLater = 0) => new Date(time.getFullYear(), time.getMonth() + monthsLater);

/** Each has its text, and gives its first and its last day. */
export const RANGES = new Map([
  ["today", ["Today", (today) => [today, today]]],
  ["7d", ["7 days", (today) => [startOfDay(today, -6), today]]],
  ["30d", ["30 days", (today) => [startOfDay(today, -29), today]]],
  ["month", ["This month", (today) => [firstOfMonth(today), today]]],
  ["last-month", ["Last month", (today) => [firstOfMonth(today, -1), startOfDay(firstOfMonth(today), -1)]]],
  ["year", ["12 months", (today) => [firstOfMonth(today, -11), today]]],
]);

export const dayText = (time) => typedMoment(time).slice(0, 10);

/** From the address's `range`, or its `from` and `to`. `until` is the end of the `last` day. */
export function rangeIn(query, now = new Date()) {
  const [from, to] = [query.from, query.to].map(dayIn);
  const name = from || to ? null : RANGES.has(query.range) ? query.range : USUAL_RANGE;
  const days = name ? RANGES.get(name)[1](startOfDay(now)) : [from ?? to, to ?? startOfDay(now)];
  const [since, last] = days.toSorted((one, other) => one - other);
  return { name, since, last, until: startOfDay(last, 1) };
}

export function dayIn(text = "") {
  const day = /^2[01]\d\d-\d\d-\d\d$/.test(text) && new Date(`${text}T00:00`);
  return day && dayText(day) === text ? day : null;
}

/** The one that is `wanted` if it makes few enough bars, or else the shortest that does. */
export function periodFor({ since, until }, wanted) {
  const days = (until - since) / DAY_MS;
  const fitting = PERIODS.filter((_, at) => days / [1 / 24, 1, 7, 30][at] <= MOST_BARS);
  return fitting.includes(wanted) ? wanted : fitting[0] ?? "month";
}

export function startsOf({ since, until }, period) {
  const monday = startOfDay(since, -((since.getDay() + 6) % 7));
  const nth = {
    hour: (count) => new Date(+since + count * 36e5),
    day: (count) => startOfDay(since, count),
    week: (count) => startOfDay(monday, 7 * count),
    month: (count) => firstOfMonth(since, count),
  }[period];
  const starts = [];
  while (nth(starts.length) < until) starts.push(nth(starts.length));
  return starts;
}

/** `tick` is short, for an axis. */
export function periodNames(start, period) {
  const text = (style) => new Date(start).toLocaleString(undefined, style);
  const day = { month: "short", day: "numeric" };
  if (period === "month") return { tick: text({ month: "short", year: "numeric" }), heading: text({ month: "long", year: "numeric" }) };
  if (period === "week") return { tick: text(day), heading: `Week of ${text({ dateStyle: "medium" })}` };
  if (period === "day") return { tick: text(day), heading: text({ ...day, weekday: "short", year: "numeric" }) };
  return { tick: text(new Date(start).getHours() ? { timeStyle: "short" } : day), heading: text({ dateStyle: "medium", timeStyle: "short" }) };
}
