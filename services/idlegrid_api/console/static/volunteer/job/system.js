// All that a module can call: WASI preview 1, by the shim, with the calls replaced that it gets wrong.

import WASI from "../../vendor/browser-wasi-shim/wasi.js";
import * as wasi from "../../vendor/browser-wasi-shim/wasi_defs.js";

const MOST_DESCRIPTORS = 4096;
const [SUBSCRIPTION_BYTES, EVENT_BYTES] = [48, 32];

export class System extends WASI {
  sleptMs = 0;

  /** What a call has thrown, such as the job's exit. It stands even if the module catches it. */
  fault = null;

  constructor(command, environment, descriptors) {
    super(command, environment, descriptors, { debug: false });
    const { path_open: open, clock_time_get: tellTime } = this.wasiImport;
    Object.assign(this.wasiImport, {
      args_sizes_get: (count, bytes) => this.#measureArguments(count, bytes),
      path_open: (...values) => (this.#hasFreeDescriptor() ? open(...values) : wasi.ERRNO_MFILE),
      clock_time_get: (clock, ...values) => (clock > wasi.CLOCKID_MONOTONIC ? wasi.ERRNO_BADF : tellTime(clock, ...values)),
      poll_oneoff: (...values) => this.#poll(...values),
      proc_raise: () => wasi.ERRNO_NOTSUP,
      ...Object.fromEntries(["accept", "recv", "send", "shutdown"].map((call) => [`sock_${call}`, () => wasi.ERRNO_NOTSOCK])),
    });
    this.calls = Object.fromEntries(Object.entries(this.wasiImport).map(([name, call]) => [name, this.#guarded(call)]));
  }

  // Addresses from 2 GiB up arrive as negative numbers.
  #guarded(call) {
    return (...values) => {
      try {
        if (this.fault) throw this.fault;
        const errno = call(...values.map((value) => (typeof value === "number" ? value >>> 0 : value)));
        // As wasmtime says of a path that leads out of the folder.
        return errno === wasi.ERRNO_NOTCAPABLE ? wasi.ERRNO_PERM : errno;
      } catch (thrown) {
        throw (this.fault = thrown);
      }
    };
  }

  get #memory() {
    return new DataView(this.inst.exports.memory.buffer);
  }

  // The shim counts characters, not bytes.
  #measureArguments(count, bytes) {
    this.#memory.setUint32(count, this.args.length, true);
    this.#memory.setUint32(bytes, this.args.reduce((sum, word) => sum + new TextEncoder().encode(word).length + 1, 0), true);
    return 0;
  }

  // The shim only ever adds to the end.
  #hasFreeDescriptor() {
    while (this.fds.length && !this.fds.at(-1)) this.fds.pop();
    return this.fds.length < MOST_DESCRIPTORS || this.fds.filter(Boolean).length < MOST_DESCRIPTORS;
  }

  // The shim's sleep keeps the processor busy. Files are always ready.
  #poll(subscriptions, events, count, countAt) {
    if (!count) return wasi.ERRNO_INVAL;
    const memory = this.#memory;
    const waits = Array.from({ length: count }, (_, at) => readWait(memory, subscriptions + at * SUBSCRIPTION_BYTES));
    const shortest = waits.reduce((least, wait) => Math.min(least, wait.milliseconds), Infinity);
    this.sleptMs += sleep(shortest);
    const due = waits.filter((wait) => wait.milliseconds === shortest);
    due.forEach((wait, at) => new wasi.Event(wait.label, 0, wait.kind).write_bytes(memory, events + at * EVENT_BYTES));
    memory.setUint32(countAt, due.length, true);
    return 0;
  }
}

function readWait(memory, at) {
  const [label, kind] = [memory.getBigUint64(at, true), memory.getUint8(at + 8)];
  if (kind !== wasi.EVENTTYPE_CLOCK) return { label, kind, milliseconds: 0 };
  const now = memory.getUint32(at + 16, true) === wasi.CLOCKID_REALTIME ? Date.now() : performance.now();
  const isAbsolute = memory.getUint16(at + 40, true) & wasi.SUBCLOCKFLAGS_SUBSCRIPTION_CLOCK_ABSTIME;
  return { label, kind, milliseconds: Math.max(0, Number(memory.getBigUint64(at + 24, true)) / 1e6 - (isAbsolute ? now : 0)) };
}

let cell;

/** Returns for how long the processor was free. */
function sleep(milliseconds) {
  const until = performance.now() + milliseconds;
  try {
    // Most pages may not name SharedArrayBuffer, but a shared WebAssembly memory has one.
    cell ??= new Int32Array(new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true }).buffer);
    Atomics.wait(cell, 0, 0, milliseconds);
    return milliseconds;
  } catch {
    while (performance.now() < until);
    return 0;
  }
}
