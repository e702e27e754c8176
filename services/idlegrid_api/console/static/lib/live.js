// Data that keeps itself up to date.

import { connection, latestChange } from "./events.js";
import { sleep, untilVisible } from "./timing.js";
import { useEffect, useMemo, useRef, useState } from "./view.js";

const LEAST_GAP_MS = 500;
const RETRY_SECONDS = 3;
// After a slow answer the gap is longer, so that an open page never keeps the grid busy.
const GAP_PER_ANSWER = 3;

/**
 * Calls `load(signal)` now, and anew when one of `keys` changes. It calls it again `every` so many seconds, and when an
 * application changes whose status `when` accepts; never twice at once. With `retries`, also after an error that may pass.
 *
 * Returns `{data, error, reload, refresh}`. The last data stays beside such an error. `reload` is for a user's act, and
 * loads at once; `refresh` waits out the gap.
 */
export function useLive(load, keys, { every = Infinity, when = null, retries = true } = {}) {
  const subject = useMemo(() => ({ wake: new AbortController(), hurry: new AbortController() }), keys);
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = { load, every, when, retries };

  useEffect(() => {
    const leaving = new AbortController();
    const stops = [
      latestChange.listen((status) => latest.current.when?.(status) && subject.wake.abort()),
      // Changes were missed meanwhile.
      connection.listen((now) => now === "live" && latest.current.when && subject.wake.abort()),
    ];
    keepLoading(subject, latest, leaving.signal, (news) => setState({ subject, ...news }));
    return () => {
      leaving.abort();
      reload(subject);
      for (const stop of stops) stop();
    };
  }, [subject]);

  const { data, error } = state.subject === subject ? state : {};
  return { data, error, reload: () => reload(subject), refresh: () => subject.wake.abort() };
}

function reload(subject) {
  subject.hurry.abort();
  subject.wake.abort();
}

async function keepLoading(subject, latest, signal, show) {
  let data;
  while (!signal.aborted) {
    Object.assign(subject, { wake: new AbortController(), hurry: new AbortController() });
    const started = performance.now();
    let error;
    try {
      data = await latest.current.load(signal);
    } catch (thrown) {
      error = thrown;
      if (!error.mayPass) data = undefined;
    }
    if (signal.aborted) return;
    show({ data, error });
    const gap = Math.max(LEAST_GAP_MS, GAP_PER_ANSWER * (performance.now() - started));
    await sleep(gap, subject.hurry.signal);
    const seconds = Math.min(latest.current.every, error?.mayPass && latest.current.retries ? RETRY_SECONDS : 24 * 3600);
    await sleep(seconds * 1000 - gap, subject.wake.signal);
    await untilVisible();
  }
}

/** The time, which moves on while `isTicking`. */
export function useNow(isTicking = true, seconds = 1) {
  const [, tick] = useState(0);
  useEffect(() => {
    if (!isTicking) return undefined;
    const timer = setInterval(() => tick(Date.now()), seconds * 1000);
    return () => clearInterval(timer);
  }, [isTicking, seconds]);
  return Date.now();
}
