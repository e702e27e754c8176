import { Store } from "./store.js";

export const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

/** Ends early, with no error, if the signal is aborted. */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  });
}

/** A tab that nobody looks at costs the grid nothing. */
export function untilVisible() {
  return new Promise((resolve) => {
    if (isVisible.value) return resolve();
    const stop = isVisible.listen(() => {
      stop();
      resolve();
    });
  });
}
