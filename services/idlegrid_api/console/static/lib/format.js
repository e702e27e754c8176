// Figures as people read them.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS = [["d", 86_400], ["h", 3600], ["m", 60], ["s", 1]];
const FINE_WITHIN_MS = 600_000;

export function number(value, decimals = 0) {
  return value.toLocaleString("en-US", { maximumFractionDigits: decimals });
}

export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

export function size(bytes) {
  const unit = Math.max(0, SIZE_UNITS.findLastIndex((_, at) => bytes >= 1024 ** at));
  return `${number(bytes / 1024 ** unit, 1)} ${SIZE_UNITS[unit]}`;
}

/** In its two largest units. */
export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 9.95) return `${number(seconds, 1)}s`;
  const whole = Math.round(seconds);
  const at = TIME_UNITS.findIndex(([, length]) => whole >= length);
  const [[unit, length], [lesserUnit, lesserLength] = []] = TIME_UNITS.slice(at);
  const lesser = lesserUnit ? Math.floor((whole % length) / lesserLength) : 0;
  return `${Math.floor(whole / length)}${unit}${lesser ? ` ${lesser}${lesserUnit}` : ""}`;
}

export function ago(time, now = Date.now()) {
  const seconds = (now - new Date(time)) / 1000;
  if (Math.abs(seconds) < 10) return "just now";
  const rough = duration(Math.abs(seconds)).split(" ")[0];
  return seconds > 0 ? `${rough} ago` : `in ${rough}`;
}

export function dateTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** With its weekday, and with its year and its seconds only if they tell something. */
export function dayTime(time, isFine = Math.abs(new Date(time) - Date.now()) < FINE_WITHIN_MS) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString(undefined, { weekday: "short", year, month: "short", day: "numeric" })}, ${clockTime(date, isFine)}`;
}

export function timeSpan(start, end) {
  const [from, to] = [new Date(start), new Date(end)];
  const isFine = to - from < FINE_WITHIN_MS;
  return `${dayTime(from, isFine)} – ${(from.toDateString() === to.toDateString() ? clockTime : dayTime)(to, isFine)}`;
}

function clockTime(date, isFine) {
  return date.toLocaleTimeString(undefined, { timeStyle: isFine ? "medium" : "short" }).replaceAll(" ", "\u00a0");
}

/** In the grid's unit of account. A few seconds of a CPU do not look free. */
export function amount(value) {
  const decimals = value >= 1 || value < 1e-9 ? 2 : 2 - Math.floor(Math.log10(value));
  return Math.max(0, value).toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: decimals });
}

/** The grid's messages begin in lower case, to follow a colon. Only a plain word is changed, never a name. */
export function sentence(text) {
  return text.replace(/^(the|an?|at|other|this|that|it|its|no|only|there|too|your?|all)(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
}

/** The grid's messages give times in UTC. */
export function withLocalTimes(text) {
  return text.replace(/(\d{4}-\d\d-\d\d) (\d\d:\d\d(?::\d\d)?) UTC/g, (_, day, time) => dayTime(`${day}T${time}Z`));
}

/** As it would be typed in a POSIX shell. */
export function commandLine(words) {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`)).join(" ");
}

export function total(counts) {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}
