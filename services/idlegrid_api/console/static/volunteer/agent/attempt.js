// Takes one job from its inputs to its result.

import { duration } from "../../lib/format.js";
import { sha256Of } from "../../lib/hashes.js";
import { JobError, failureOf } from "../rules/errors.js";
import { MOST_FRAME_BYTES, MOST_INLINE_BYTES } from "../rules/limits.js";
import { requestFor } from "../rules/requests.js";
import { Verbatim, base64, encode } from "./frames.js";
import { Refused } from "./signer.js";
import { now } from "./time.js";

const OUTCOMES = { "worker-error": "lost", "worker-stopped": "evicted", "owner-returned": "evicted", cancelled: "cancelled" };
const LONGEST_MESSAGE = 1000;
const FRAME_OVERHEAD_BYTES = 1000;

export class Attempt {
  #running = new AbortController();
  #delivering = new AbortController();
  #streams = { stdout: [], stderr: [] };
  #began = null;

  constructor(job) {
    this.job = job;
  }

  get seconds() {
    return this.#began === null ? 0 : now() - this.#began;
  }

  /** Ends the job's code. What it has printed is still delivered. */
  interrupt(reason, message) {
    this.#running.abort(new JobError(reason, message));
  }

  /** Likewise, and gives up any upload. */
  abandon(reason, message) {
    this.interrupt(reason, message);
    this.#delivering.abort(new JobError(reason, message));
  }

  checkTimeout() {
    const { timeout } = this.job.assignment.template;
    if (timeout && this.seconds > timeout) this.interrupt("timeout", `it was still running after its timeout of ${duration(timeout)}; retry with a longer one`);
  }

  /** Returns a reply like that of job/run.js, whatever happens. */
  async run({ cache, runners, name }, onComputing) {
    const [{ assignment, task }, { signal }] = [this.job, this.#running];
    const onNews = ({ begun, stream, bytes }) => (begun ? (this.#began = now()) : this.#streams[stream].push(new Blob([bytes])));
    try {
      const request = requestFor(assignment, task, name);
      const [module, ...inputs] = await cache.fetch(assignment, [assignment.module.file, ...(assignment.inputs ?? []), ...(task.inputs ?? [])], signal);
      onComputing();
      const reply = await runners.run({ ...request, module, inputs }, onNews, signal);
      // The thread's own clock also runs while the tab is frozen.
      return { ...reply, seconds: Math.min(reply.seconds, this.seconds + 1), cpu_seconds: Math.min(reply.cpu_seconds, this.seconds + 1) };
    } catch (error) {
      return { seconds: this.seconds, cpu_seconds: this.seconds, ...failureOf(error) };
    }
  }

  /** Uploads what the job left, and returns its Ended. `onRefusal` is called if the grid takes no more from this tab. */
  async deliver({ outputs = [], result, ...reply }, transfers, onRefusal) {
    const usage = { seconds: reply.seconds, cpu_seconds: reply.cpu_seconds };
    try {
      const files = await Promise.all(outputs.map(async ({ path, blob }) => ({ path, ...(await stored(blob)) })));
      const [stdout, stderr] = await Promise.all([this.#streams.stdout, this.#streams.stderr].map(streamOf));
      const left = { stdout: described(stdout), stderr: described(stderr), outputs: files.map(described), result: result ? new Verbatim(result) : undefined };
      checkLength(left);
      await transfers.upload(this.job.assignment, [...files, stdout, stderr].filter((each) => each.blob), this.#delivering.signal);
      return endedAs({ ...reply, ...left });
    } catch (error) {
      if (!(error instanceof Refused)) return endedAs({ ...usage, ...failureOf(error) });
      onRefusal();
      return endedAs({ ...usage, reason: "worker-stopped", message: `its volunteer could not return its files, since ${error.message}` });
    }
  }
}

function endedAs(ended) {
  const outcome = ended.reason ? (OUTCOMES[ended.reason] ?? "failed") : "succeeded";
  return { ...ended, outcome, message: ended.message?.slice(0, LONGEST_MESSAGE) };
}

async function stored(blob) {
  return { sha256: await sha256Of(blob), size: blob.size, blob };
}

async function streamOf(pieces) {
  const blob = new Blob(pieces);
  return blob.size > MOST_INLINE_BYTES ? stored(blob) : { size: blob.size, data: base64(new Uint8Array(await blob.arrayBuffer())) };
}

function described({ blob, ...description }) {
  return description;
}

// The gateway would hang up on it, again and again.
function checkLength(left) {
  if (new Blob([encode(left)]).size + FRAME_OVERHEAD_BYTES + 4 * LONGEST_MESSAGE > MOST_FRAME_BYTES) {
    throw new JobError("output-invalid", "the list of its outputs is too long for a volunteer to send; give them shorter names");
  }
}
