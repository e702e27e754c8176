import { useLive } from "../../lib/live.js";
import { useEffect, useRef } from "../../lib/view.js";

/** As `useLive`, for a part of an application: it is loaded again once `version` has changed, but `seconds` apart at least. */
export function useFollowing(load, keys, version, seconds) {
  const asked = useRef({});
  const live = useLive((signal) => {
    asked.current = { version, time: performance.now() };
    return load(signal);
  }, keys);
  useEffect(() => {
    if (asked.current.version === version) return undefined;
    const timer = setTimeout(live.refresh, asked.current.time + seconds * 1000 - performance.now());
    return () => clearTimeout(timer);
  }, [version, seconds, ...keys]);
  return live;
}

/** With the last data while that for other keys is on its way, so that the page keeps its height and its focus. */
export function useSteady(live) {
  const last = useRef();
  const isStale = live.data === undefined && !live.error;
  if (!isStale) last.current = live.data;
  return { ...live, data: last.current, isStale };
}
