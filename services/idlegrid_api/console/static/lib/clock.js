// The grid's clock, for what counts down to one of its times. The browser's may be minutes off.

// The header has whole seconds, and takes a moment to come.
const CLOSE_ENOUGH_MS = 2500;

let lead = 0;

/** From an answer's `Date` header. */
export function setClock(date) {
  const seen = Date.parse(date) + 500 - Date.now();
  if (Math.abs(seen - lead) > CLOSE_ENOUGH_MS) lead = Math.abs(seen) > CLOSE_ENOUGH_MS ? seen : 0;
}

export function gridNow() {
  return Date.now() + lead;
}

export function secondsUntil(time) {
  return (new Date(time) - gridNow()) / 1000;
}
