// The end of one stream of one attempt, read as it grows.

import { path, request } from "../../lib/api.js";

export const KEPT_BYTES = 256 << 10;

// Colours, cursor movements and window titles.
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))/g;

export class LogTail {
  #bytes = new Uint8Array();
  #size = 0;

  constructor(job, attempt, stream) {
    this.open = (options) => request("GET", path`/jobs/${job}/logs`, { query: { attempt, stream }, ...options });
  }

  /** Gives `{lines, size, isCut}`. */
  async read(signal) {
    let from = Math.max(0, this.#size - 1);
    let response = await this.#openAt(from, signal);
    if (response.status !== 416) {
      const size = from + Number(response.headers.get("Content-Length"));
      if (size - from > KEPT_BYTES + 1) {
        await response.body.cancel();
        from = size - KEPT_BYTES;
        response = await this.#openAt(from, signal);
      }
      if (response.ok) this.#add(from, new Uint8Array(await response.arrayBuffer()));
    }
    const isCut = this.#size > this.#bytes.length;
    const lines = linesOf(new TextDecoder().decode(this.#bytes));
    return { lines: isCut && lines.length > 1 ? lines.slice(1) : lines, size: this.#size, isCut };
  }

  // The last byte is read again, since a browser reports the answer to a range past the end as an error.
  #openAt(from, signal) {
    return this.open({ headers: from ? { Range: `bytes=${from}-` } : {}, allow: [416], signal });
  }

  #add(from, added) {
    const before = from > this.#size ? [] : this.#bytes.subarray(0, Math.max(0, this.#bytes.length - (this.#size - from)));
    const joined = new Uint8Array(before.length + added.length);
    joined.set(before);
    joined.set(added, before.length);
    [this.#bytes, this.#size] = [joined.slice(-KEPT_BYTES), from + added.length];
  }
}

/** As a terminal would leave them: of a line that a progress bar has rewritten, only the last. */
function linesOf(text) {
  const lines = text.replace(ESCAPES, "").split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "");
  return lines.at(-1) ? lines : lines.slice(0, -1);
}
