const PIECE_BYTES = 8 << 20;
const HASHED_WHOLE_BYTES = 64 << 20;

/** Of a Blob. `onProgress` is given the bytes so far. Over plain HTTP there is no `crypto.subtle`. */
export async function sha256Of(blob, { onProgress = () => {}, signal } = {}) {
  signal?.throwIfAborted();
  if (crypto.subtle && blob.size <= HASHED_WHOLE_BYTES) return hex(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
  const hash = (await import("../vendor/noble-hashes/sha2.js")).sha256.create();
  for (let at = 0; at < blob.size; at += PIECE_BYTES) {
    signal?.throwIfAborted();
    onProgress(at);
    hash.update(new Uint8Array(await blob.slice(at, at + PIECE_BYTES).arrayBuffer()));
  }
  return hex(hash.digest());
}

export function hex(bytes) {
  return Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
