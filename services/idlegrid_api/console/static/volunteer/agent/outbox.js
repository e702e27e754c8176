// What the tab holds, and the news of it that the grid has not acknowledged.

const FIRST_RESEND = 5;
const SLOWEST_RESEND = 30;

export class Outbox {
  #held = new Map();
  #number = 0;

  get size() {
    return this.#held.size;
  }

  holds(job) {
    return this.#held.has(job.key);
  }

  /** `news` is `{started}`, `{ended}`, or with neither a return. It replaces any earlier news of the same attempt. */
  tell(job, news, now) {
    this.#held.set(job.key, { job, news, at: now, due: -Infinity, patience: FIRST_RESEND, numbers: [] });
  }

  holdings() {
    const byAssignment = new Map();
    for (const { job: { assignment: { id, application }, task } } of this.#held.values()) {
      if (!byAssignment.has(`${id}`)) byAssignment.set(`${id}`, { assignment: id, application, attempts: [] });
      byAssignment.get(`${id}`).attempts.push([task.job, task.attempt]);
    }
    return [...byAssignment.values()];
  }

  /** One for each attempt, which keeps every frame small. */
  reports(now) {
    return [...this.#held.values()].filter((entry) => entry.due <= now).map((entry) => {
      entry.numbers.push(++this.#number);
      entry.due = now + entry.patience;
      entry.patience = Math.min(2 * entry.patience, SLOWEST_RESEND);
      return { type: "Report", number: this.#number, partition: entry.job.assignment.id[0], progress: [progressOf(entry, now)] };
    });
  }

  /** After a reconnect, when any report may have been lost. */
  repeatEverything() {
    for (const entry of this.#held.values()) {
      if (entry.numbers.length) Object.assign(entry, { due: -Infinity, patience: FIRST_RESEND });
    }
  }

  /** Returns how the attempt ended, if that is what the grid now has. */
  acknowledge(number) {
    const entry = [...this.#held.values()].find((each) => each.numbers.includes(number));
    if (entry?.news.started) entry.due = Infinity;
    else if (entry) this.#held.delete(entry.job.key);
    return entry?.news.ended;
  }
}

function progressOf({ job: { assignment, task }, news, at }, now) {
  const [about, ago] = [{ assignment: assignment.id, application: assignment.application }, Math.max(0, now - at)];
  if (news.started) return { ...about, started: [[task.job, task.attempt, ago]] };
  if (news.ended) return { ...about, ended: [{ ...news.ended, job: task.job, attempt: task.attempt, ago }] };
  return { ...about, returned: [task.job] };
}
