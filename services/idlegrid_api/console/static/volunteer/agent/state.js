// The tab's decisions: what to take, evict and say. Time is passed in, in seconds, and nothing here does I/O.

import { encode } from "./frames.js";
import { Outbox } from "./outbox.js";
import { Pace } from "./pace.js";

const HEARTBEAT = 5;
const TICK = 10;
const MOST_UNACKNOWLEDGED = 50;
const PAUSE_AFTER_TROUBLE = 30;

export class TabState {
  outbox = new Outbox();
  isConnected = false;
  isDraining = false;
  contributed = { jobs: 0, seconds: 0 };

  /** The jobs that have a thread's place, the oldest first; and those of them that compute. */
  placed = new Set();
  computing = new Set();

  /** They have ended, and their files are on their way. */
  delivering = new Set();

  #seen = {};
  #version = 0;
  #offered = null;
  #pausedUntil = -Infinity;
  #capacityDue = -Infinity;
  #inventoryDue = -Infinity;
  #isSuspicious = false;

  constructor(allowance, memory) {
    this.pace = new Pace(allowance);
    this.memory = memory;
  }

  /** Returns the jobs to start. There is no queue: a tab may be closed at any moment. */
  onAssignment(assignment, now) {
    const [partition, sequence] = assignment.id;
    const offered = assignment.tasks.map((task) => ({ key: `${assignment.id} ${task.job} ${task.attempt}`, assignment, task }));
    if (sequence <= (this.#seen[partition] ?? -1)) {
      this.#isSuspicious ||= !offered.some((job) => this.outbox.holds(job));
      return [];
    }
    this.#seen[partition] = sequence;
    return offered.filter((job) => this.#place(job, now));
  }

  /** The jobs that a Stop is for. */
  namedBy({ assignment, jobs }) {
    return [...this.placed].filter((job) => `${job.assignment.id}` === `${assignment}` && jobs.includes(job.task.job));
  }

  /** Returns the jobs that must leave: those that have done the least. */
  onAllowance(allowance, now) {
    this.#notePace(now);
    this.pace.allowance = allowance;
    return [...this.placed].slice(this.pace.threads);
  }

  onComputing(job, now) {
    this.computing.add(job);
    this.#notePace(now);
  }

  onExit(job, now) {
    this.placed.delete(job);
    this.computing.delete(job);
    this.delivering.add(job);
    this.#notePace(now);
  }

  onResult(job, ended, now) {
    this.delivering.delete(job);
    this.outbox.tell(job, { ended }, now);
    // Whatever is wrong with this browser would befall the next job too.
    if (ended.outcome === "lost") this.pause(now);
  }

  pause(now) {
    this.#pausedUntil = now + PAUSE_AFTER_TROUBLE;
  }

  onAcknowledgement({ report }) {
    const ended = this.outbox.acknowledge(report);
    if (ended?.outcome === "succeeded" || ended?.outcome === "failed") {
      this.contributed = { jobs: this.contributed.jobs + 1, seconds: this.contributed.seconds + ended.cpu_seconds };
    }
  }

  onWelcome() {
    this.isConnected = true;
    this.outbox.repeatEverything();
  }

  /** Seconds until it asks for work again, if it is holding back. */
  rest(now) {
    return Math.max(this.pace.rest, this.#pausedUntil - now);
  }

  greeting(now) {
    return { capacity: this.#capacity(now), inventory: this.#inventory(now) };
  }

  /** What to send now, in order: the report that frees a thread goes before the capacity that offers it. */
  frames(now) {
    this.#notePace(now);
    if (!this.isConnected) return [];
    const frames = this.outbox.reports(now);
    if (encode(this.#offer(now)) !== this.#offered || now >= this.#capacityDue) frames.push(this.#capacity(now));
    if (this.#isSuspicious || now >= this.#inventoryDue) frames.push(this.#inventory(now));
    return frames;
  }

  #place(job, now) {
    const fits = this.#freeThreads(now) > 0 && memoryOf(job) <= this.#freeMemory();
    if (fits) this.placed.add(job);
    this.outbox.tell(job, { started: fits }, now);
    return fits;
  }

  #notePace(now) {
    this.pace.note(this.computing.size, now);
  }

  #freeThreads(now) {
    const isBackedUp = this.delivering.size > this.pace.threads || this.outbox.size - this.placed.size >= MOST_UNACKNOWLEDGED;
    return this.isDraining || isBackedUp || now < this.#pausedUntil ? 0 : Math.max(0, this.pace.places - this.placed.size);
  }

  #freeMemory() {
    return [...this.placed].reduce((free, job) => free - memoryOf(job), this.memory);
  }

  #offer(now) {
    return { free_cpus: this.#freeThreads(now), free_memory: this.#freeMemory(), running: this.placed.size, draining: this.isDraining, seen: { ...this.#seen } };
  }

  #capacity(now) {
    [this.#offered, this.#capacityDue] = [encode(this.#offer(now)), now + TICK];
    return { type: "Capacity", version: ++this.#version, ...this.#offer(now) };
  }

  #inventory(now) {
    const urgent = this.#isSuspicious;
    [this.#isSuspicious, this.#inventoryDue] = [false, now + HEARTBEAT];
    return { type: "Inventory", version: ++this.#version, holdings: this.outbox.holdings(), seen: { ...this.#seen }, urgent };
  }
}

function memoryOf(job) {
  return job.assignment.template.memory ?? 0;
}
