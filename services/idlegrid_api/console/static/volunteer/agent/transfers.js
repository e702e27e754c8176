// Files to and from the warehouses: checked by their hashes, and tried again for a while.

import { sha256Of } from "../../lib/hashes.js";
import { JobError, quoted } from "../rules/errors.js";
import { backoff, pause } from "./time.js";

const SIGNED_AT_ONCE = 50;
const MOVED_AT_ONCE = 4;
const PIECE_BYTES = 1 << 20;
const STALL_MS = 60_000;
const ROUNDS = 30;
const ROUNDS_FOR_THE_RIGHT_HASH = 3;
const EMPTY_SHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

class Lacking extends Error {}
class WrongHash extends Error {}

export class Transfers {
  moved = { downloads: 0, uploads: 0 };

  constructor(signer) {
    this.signer = signer;
  }

  /** `keep` is given each file's hash and Blob. */
  download(assignment, files, keep, signal) {
    if (files.some((file) => file.sha256 === EMPTY_SHA256)) keep(EMPTY_SHA256, new Blob());
    const get = async (file, url) => keep(file.sha256, await this.#get(file, url, signal));
    return this.#move(assignment, "downloads", files.filter((file) => file.sha256 !== EMPTY_SHA256), get, signal);
  }

  /** Each file has its `blob`. */
  upload(assignment, files, signal) {
    return this.#move(assignment, "uploads", files, (file, url) => this.#put(file, url, signal), signal);
  }

  async #move(assignment, purpose, files, once, signal) {
    const distinct = [...new Map(files.map((file) => [file.sha256, file])).values()];
    const sign = (some) => this.signer.sign(assignment, purpose, some, signal);
    while (distinct.length) {
      const batch = distinct.splice(0, SIGNED_AT_ONCE);
      const queue = (await sign(batch)).map((urls, at) => [batch[at], urls]).values();
      await Promise.all(Array.from({ length: MOVED_AT_ONCE }, async () => {
        for (const [file, urls] of queue) await persist(file, urls, once, sign, signal);
      }));
    }
  }

  async #get(file, url, signal) {
    const stall = new Stall(signal);
    const response = await fetch(url, { cache: "no-store", credentials: "omit", signal: stall.signal });
    if (response.status === 404 && isAboutTheFile(await response.text())) throw new Lacking();
    expectSuccess(response);
    const [pieces, reader] = [[], response.body.getReader()];
    for (let [size, piece] = [0]; (piece = (await reader.read()).value); stall.extend()) {
      this.moved.downloads += piece.length;
      pieces.push(piece);
      if ((size += piece.length) > file.size) break;
    }
    reader.cancel();
    const blob = new Blob(pieces);
    if ((await sha256Of(blob, { signal })) !== file.sha256) throw new WrongHash("what it downloaded had another hash");
    return blob;
  }

  async #put({ blob }, url, signal) {
    const ask = async (options) => expectSuccess(await fetch(url, { ...options, cache: "no-store", credentials: "omit", signal: new Stall(signal).signal }));
    let response = blob.size > PIECE_BYTES ? await ask({ method: "HEAD" }) : null;
    while (response?.status !== 201 && !response?.headers.has("Upload-Length")) {
      const offset = Number(response?.headers.get("Upload-Offset") ?? 0);
      const body = blob.slice(offset, offset + PIECE_BYTES);
      response = await ask({ method: "PUT", body, headers: { "Upload-Offset": offset, "Upload-Length": blob.size } });
      if (response.status !== 201 && response.status !== 204) throw new Error("something other than a warehouse answered");
      this.moved.uploads += body.size;
    }
  }
}

async function persist(file, urls, once, sign, signal) {
  for (let round = 1; ; round++) {
    const errors = [];
    for (const url of urls) {
      try {
        return await once(file, url);
      } catch (error) {
        signal.throwIfAborted();
        errors.push(error);
      }
    }
    if (errors.every((error) => error instanceof Lacking)) throw new JobError("input-missing", `the warehouse no longer has ${quoted(file.path)}; submit it again`);
    // Unlike a worker it gives up in the end: this browser may never be let through, and others may be.
    if (round >= (errors.every((error) => error instanceof WrongHash) ? ROUNDS_FOR_THE_RIGHT_HASH : ROUNDS)) throw errors[0];
    await pause(backoff(round, 5), signal);
    [urls] = await sign([file]);
  }
}

// A proxy whose warehouse is away may say 404 too, and so does a service that does not know the path.
function isAboutTheFile(refusal) {
  return refusal.startsWith("{") && !refusal.includes(": not found");
}

function expectSuccess(response) {
  if (!response.ok) throw new Error(`a warehouse answered with HTTP ${response.status}`);
  return response;
}

/** Its signal aborts a transfer that has moved nothing for long. */
class Stall {
  #controller = new AbortController();
  #timer = null;

  constructor(signal) {
    this.signal = AbortSignal.any([signal, this.#controller.signal]);
    this.extend();
  }

  extend() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#controller.abort(), STALL_MS);
  }
}
