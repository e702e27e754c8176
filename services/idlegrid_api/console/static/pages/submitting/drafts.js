// Asks the grid what a command or a workflow file would give, before any of its files is hashed or uploaded.

import { api } from "../../lib/api.js";

const standIns = new WeakMap();
const wanted = new WeakSet();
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
  const contents = {};
  for (const [sha256, chosen] of byHash) if (wanted.has(chosen.file)) contents[sha256] = await base64(chosen);
  for (;;) {
    const draft = await api.post("/drafts", { ...written, contents }, { signal });
    if (!draft.unread) return { ...draft, needed: draft.hashes.map((sha256) => byHash.get(sha256)) };
    const chosen = byHash.get(draft.unread.sha256);
    contents[draft.unread.sha256] = await base64(chosen);
    wanted.add(chosen.file);
  }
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
