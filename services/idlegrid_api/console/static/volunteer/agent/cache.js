// Modules and inputs, in memory, so that a sweep's shared files are downloaded once.

import { unlessAborted } from "./time.js";

const MOST_BYTES = 300 * 1024 ** 2;

export class Cache {
  /** By hash, the least recently used first. */
  #blobs = new Map();
  #bytes = 0;
  #fetching = new Map();

  constructor(transfers) {
    this.transfers = transfers;
  }

  /** Returns the files, each with its `blob`. */
  async fetch(assignment, files, signal) {
    // If the job that is fetching a file fails or is stopped, the next one tries for itself.
    for (let other; (other = files.map((file) => this.#fetching.get(file.sha256)).find(Boolean)); ) await unlessAborted(other, signal);
    const found = new Map(files.map((file) => [file.sha256, this.#blobs.get(file.sha256)]));
    const lacking = files.filter((file) => !found.get(file.sha256));
    const download = this.transfers.download(assignment, lacking, (sha256, blob) => found.set(sha256, blob), signal);
    const settled = download.catch(() => {}).then(() => {
      for (const [sha256, blob] of found) if (blob) this.#keep(sha256, blob);
      for (const file of lacking) this.#fetching.delete(file.sha256);
    });
    for (const file of lacking) this.#fetching.set(file.sha256, settled);
    await download;
    return files.map((file) => ({ ...file, blob: found.get(file.sha256) }));
  }

  #keep(sha256, blob) {
    this.#drop(sha256);
    this.#blobs.set(sha256, blob);
    this.#bytes += blob.size;
    while (this.#bytes > MOST_BYTES) this.#drop(this.#blobs.keys().next().value);
  }

  #drop(sha256) {
    this.#bytes -= this.#blobs.get(sha256)?.size ?? 0;
    this.#blobs.delete(sha256);
  }
}
