// Points in time as people type them. The grid does not know the browser's time zone, so local times are read here.

const LOCAL = /^(?:(\d{4})-(\d\d)-(\d\d))?(?:(?:^|[Tt ] *)(\d{1,2}):(\d\d)(?::(\d\d)(\.\d+)?)?)?$/;
const WITH_OFFSET = /^\d{4}-\d\d-\d\d[Tt ][\d:.]+([Zz]|[+-]\d\d:?\d\d)$/;
const DURATION_PART = /(\d+(?:\.\d+)?|\.\d+)\s*(ms|s|min|m|h|d)\s*/gi;
const SECONDS = { ms: 0.001, s: 1, m: 60, min: 60, h: 3600, d: 86_400 };

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Text that the grid reads as the user meant it. What is not a local time is left for the grid to read or refuse. */
export function portableMoment(text, now = new Date()) {
  return localMoment(text.trim(), now)?.toISOString() ?? text.trim();
}

/** What the grid will make of it, or null. */
export function readMoment(text, now = new Date()) {
  const typed = text.trim();
  const seconds = /^now$/i.test(typed) ? 0 : secondsIn(typed.replace(/^\+/, ""));
  const moment = seconds !== null ? new Date(+now + seconds * 1000) : WITH_OFFSET.test(typed) ? new Date(typed) : localMoment(typed, now);
  return moment && !Number.isNaN(+moment) ? moment : null;
}

/** Of such as `1h30m`, or null. */
export function secondsIn(text) {
  const parts = [...text.matchAll(DURATION_PART)];
  if (!parts.length || text.replace(DURATION_PART, "").trim()) return null;
  return parts.reduce((sum, [, count, unit]) => sum + count * SECONDS[unit.toLowerCase()], 0);
}

/** As it would be typed here, such as `2030-01-07 18:30`. */
export function typedMoment(time) {
  const [year, month, day, hour, minute, second] = partsOf(new Date(time)).map((part) => String(part).padStart(2, "0"));
  return `${year}-${month}-${day} ${hour}:${minute}${second === "00" ? "" : `:${second}`}`;
}

export function startOfDay(time, daysLater = 0) {
  const [year, month, day] = partsOf(new Date(time));
  return new Date(year, month - 1, day + daysLater);
}

// One with no date is its next occurrence.
function localMoment(text, now) {
  const [whole, year, month, day, hour = 0, minute = 0, second = 0] = LOCAL.exec(text) ?? [];
  if (!whole) return null;
  const clock = [hour, minute, second].map(Number);
  const isPast = !year && new Date(now).setHours(...clock, 0) <= now;
  const date = year ? [year, month, day].map(Number) : partsOf(startOfDay(now, isPast ? 1 : 0)).slice(0, 3);
  const moment = new Date(date[0], date[1] - 1, date[2], ...clock);
  if (partsOf(moment).join() !== [...date, ...clock].join()) throw new Error(`there is no such time as “${text}” in ${TIME_ZONE}`);
  return moment;
}

function partsOf(date) {
  return [date.getFullYear(), date.getMonth() + 1, date.getDate(), date.getHours(), date.getMinutes(), date.getSeconds()];
}
