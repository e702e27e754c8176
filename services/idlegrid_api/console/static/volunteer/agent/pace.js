// The slider. A browser cannot slow a thread down, so it limits how many run, and has the last of them rest between jobs.

export class Pace {
  #owed = 0;
  #running = 0;
  #at = null;

  /** `allowance` is in processors, such as 1.5. */
  constructor(allowance) {
    this.allowance = allowance;
  }

  /** How many jobs may run at once, at the very most. */
  get threads() {
    return Math.ceil(this.allowance);
  }

  /** How many may run now. */
  get places() {
    return this.#owed > 0 ? Math.floor(this.allowance) : this.threads;
  }

  /** Seconds until the last thread may work again. */
  get rest() {
    return this.places < this.threads && this.#running < this.allowance ? this.#owed / (this.allowance - this.#running) : 0;
  }

  /** From `now` on, so many run. Idle time is never saved up. */
  note(running, now) {
    this.#owed = Math.max(0, this.#owed + (this.#running - this.allowance) * (now - (this.#at ?? now)));
    [this.#running, this.#at] = [running, now];
  }
}
