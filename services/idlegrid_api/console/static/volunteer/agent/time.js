const LONGEST_GAP = 2;

let [awake, lookedAt] = [0, performance.now()];

/** Seconds that the tab has been awake. It is asked several times a second, so a long gap means that it was frozen. */
export function now() {
  const [before, after] = [lookedAt, (lookedAt = performance.now())];
  return (awake += Math.min((after - before) / 1000, LONGEST_GAP));
}

/** Throws if the signal is aborted. */
export function pause(seconds, signal) {
  return unlessAborted(new Promise((resolve) => setTimeout(resolve, 1000 * seconds)), signal);
}

export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** `chance`, from 0 to 1, keeps many tabs from trying again as one. */
export function backoff(failures, longest, chance = Math.random()) {
  return (Math.min(longest, 0.1 * 2 ** failures) * (1 + chance)) / 2;
}
