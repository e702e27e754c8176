// Puts files of the user's in the warehouse: only those that it lacks, and in pieces, so that a break costs little.

import { ApiError, api, fetchChecked } from "./api.js";
import { sha256Of } from "./hashes.js";
import { sleep } from "./timing.js";

const PIECE_BYTES = 8 << 20;
const ASKED_AT_ONCE = 100;
const SENT_AT_ONCE = 3;
const TRIES = 5;

const hashes = new WeakMap();

/**
 * `chosen` is a list of `{path, file}`. Returns them as the grid knows files: `{path, sha256, size, executable}`.
 * `onProgress` is given `{verb, done, total}`, in bytes.
 */
export async function upload(chosen, { onProgress = () => {}, signal } = {}) {
  const described = await describe(chosen, { onProgress, signal });
  const files = new Map(described.map((each, at) => [each.sha256, chosen[at].file]));
  const advance = meter("Uploading", [...files.values()], onProgress);
  const all = [...files.keys()];
  // A few at a time, since a URL lasts only 15 minutes.
  for (let at = 0; at < all.length; at += ASKED_AT_ONCE) {
    const asked = all.slice(at, at + ASKED_AT_ONCE);
    const signed = await api.post("/files/uploads", { hashes: asked }, { signal });
    const sendNext = async () => {
      while (asked.length) {
        const sha256 = asked.pop();
        await send(files.get(sha256), sha256, signed, advance, signal);
      }
    };
    await Promise.all(Array.from({ length: SENT_AT_ONCE }, sendNext));
  }
  return described;
}

/** Likewise, with nothing sent. */
export async function describe(chosen, { onProgress = () => {}, signal } = {}) {
  const advance = meter("Reading", chosen.map((each) => each.file), onProgress);
  const described = [];
  for (const { path, file } of chosen) {
    try {
      if (!hashes.has(file)) hashes.set(file, await sha256Of(file, { onProgress: (bytes) => advance(file, bytes), signal }));
      described.push({ path, sha256: hashes.get(file), size: file.size, executable: await isProgram(file) });
    } catch (error) {
      signal?.throwIfAborted();
      throw new Error(`${path} cannot be read (${error.name}); if it has changed, choose it again`);
    }
    advance(file, file.size);
  }
  return described;
}

export async function firstBytes(file, count) {
  return String.fromCharCode(...new Uint8Array(await file.slice(0, count).arrayBuffer()));
}

// A browser does not tell a file's mode. These begin a script, ELF, and Mach-O for one processor and for several.
async function isProgram(file) {
  return /^(#!|\x7fELF|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe)/.test(await firstBytes(file, 4));
}

function meter(verb, files, onProgress) {
  const [reached, total] = [new Map(), files.reduce((sum, file) => sum + file.size, 0)];
  let done = 0;
  return (file, bytes) => {
    done += bytes - (reached.get(file) ?? 0);
    reached.set(file, bytes);
    onProgress({ verb, done, total });
  };
}

async function send(file, sha256, signed, advance, signal) {
  let [failures, furthest] = [0, 0];
  const note = (offset) => {
    if (offset > furthest) [failures, furthest] = [0, offset];
    advance(file, offset);
  };
  while (signed.urls[sha256]) {
    const urls = [signed.urls[sha256], ...(signed.mirrors?.[sha256] ?? [])];
    try {
      await sendPieces(file, urls[failures % urls.length], note, signal);
      break;
    } catch (error) {
      // The URL may have expired, or the warehouse may have more or less of the file than was thought.
      const mayPass = error instanceof ApiError && (error.mayPass || [403, 409].includes(error.status));
      if (!mayPass || ++failures >= TRIES) throw error;
    }
    await sleep(250 * 2 ** failures, signal);
    signed = await api.post("/files/uploads", { hashes: [sha256] }, { signal });
  }
  advance(file, file.size);
}

async function sendPieces(file, url, note, signal) {
  const offsetIn = (response) => Number(response.headers.get("Upload-Offset"));
  let offset = file.size > PIECE_BYTES ? offsetIn(await fetchChecked(url, { method: "HEAD", signal })) : 0;
  for (;;) {
    note(offset);
    const headers = { "Upload-Offset": offset, "Upload-Length": file.size };
    const response = await fetchChecked(url, { method: "PUT", body: file.slice(offset, offset + PIECE_BYTES), headers, signal });
    if (response.status === 201) return;
    offset = offsetIn(response);
  }
}
