// Asks the grid what a command or a workflow file would give, before any of its files is hashed or uploaded.

import { api } from "../../lib/api.js";
import { TIME_ZONE } from "../../lib/moments.js";

// The grid's limit on `contents`.
const MOST_BYTES = 32 * 2 ** 20;
// A workflow file and a table or two are not worth guessing at.
const ROUNDS_BEFORE_GUESSING = 3;
const GUESSED_AT_ONCE = 500;
const GUESSED_BYTES_AT_ONCE = 2 * 2 ** 20;

const standIns = new WeakMap();
// The files that the grid has asked for before, and those like them.
const likely = new WeakSet();
let standInCount = 0;

/**
 * `compose(list)` gives the request, using `list(chosen)` to describe files. `uploaded` is a Map from a File to what
 * `upload` said of it; the others have stand-ins for their hashes.
 *
 * Returns the draft, with `needed`: the chosen files that its workflow has.
 */
export async function readDraft(compose, { uploaded = new Map(), signal } = {}) {
  const byHash = new Map();
  const describe = ({ path, file }) => {
    const described = { ...(uploaded.get(file) ?? { sha256: standIn(file), size: file.size }), path };
    byHash.set(described.sha256, { path, file });
    return described;
  };
  const written = await compose((chosen) => chosen.map(describe));
  const asked = new Map();
  const encoded = new Map();
  const encode = (chosen) => encoded.get(chosen) ?? encoded.set(chosen, base64(chosen)).get(chosen);
  for (;;) {
    const contents = {};
    for (const [sha256, chosen] of asked) contents[sha256] = await encode(chosen);
    const unasked = [...byHash].filter(([sha256, { file }]) => !asked.has(sha256) && likely.has(file));
    const room = [...asked.values()].reduce((left, { file }) => left - file.size, MOST_BYTES);
    // One that cannot be read matters only if the grid asks for it.
    for (const [sha256, chosen] of fitting(unasked, room)) contents[sha256] = await encode(chosen).catch(() => undefined);
    const draft = await api.post("/drafts", { ...written, contents, time_zone: TIME_ZONE }, { signal });
    if (!draft.unread) return { ...draft, needed: draft.hashes.map((sha256) => byHash.get(sha256)) };
    const unread = byHash.get(draft.unread.sha256);
    asked.set(draft.unread.sha256, unread);
    likely.add(unread.file);
    if (asked.size >= ROUNDS_BEFORE_GUESSING) for (const [, { file }] of guesses(unread, byHash)) likely.add(file);
  }
}

/** The grid names one file at a time. The next are probably of its kind, and near its size. */
function guesses(unread, byHash) {
  const kind = ({ path }) => /\.[^./]*$/.exec(path)?.[0];
  const distance = ([, { file }]) => Math.abs(file.size - unread.file.size);
  const alike = [...byHash].filter(([, chosen]) => !likely.has(chosen.file) && kind(chosen) === kind(unread));
  return fitting(alike.sort((one, other) => distance(one) - distance(other)), GUESSED_BYTES_AT_ONCE).slice(0, GUESSED_AT_ONCE);
}

function fitting(entries, room) {
  return entries.filter(([, { file }]) => {
    const fits = file.size <= room;
    if (fits) room -= file.size;
    return fits;
  });
}

function standIn(file) {
  if (!standIns.has(file)) standIns.set(file, String(++standInCount).padStart(64, "f"));
  return standIns.get(file);
}

// As bytes, since the grid tells a file's encoding as the CLI does.
function base64({ path, file }) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Error(`${path} cannot be read (${reader.error.name}); if it has changed, choose it again`));
    reader.readAsDataURL(new Blob([file]));
  });
}
