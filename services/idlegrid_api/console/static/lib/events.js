// The grid's stream of changes to applications. EventSource cannot send a token, so this reads it by fetch.

import { request } from "./api.js";
import { identity } from "./session.js";
import { Store } from "./store.js";
import { isVisible, sleep } from "./timing.js";

const REDIAL_MS = 2000;
// The grid writes something every 10 s.
const SILENCE_MS = 30_000;

/** The status of the application that changed last. */
export const latestChange = new Store(null);

/** `connecting`, `live` or `lost`. */
export const connection = new Store("connecting");

let following = null;

// A browser has only six connections to a host for all its tabs, so a hidden one gives its up.
function followWhileWanted() {
  following?.abort();
  following = identity.value && isVisible.value ? new AbortController() : null;
  connection.set("connecting");
  if (following) follow(following.signal);
}

identity.listen(followWhileWanted);
isVisible.listen(followWhileWanted);

async function follow(signal) {
  while (!signal.aborted) {
    await read(signal).catch(() => {});
    if (!signal.aborted) connection.set("lost");
    await sleep(REDIAL_MS, signal);
  }
}

async function read(signal) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  try {
    const response = await request("GET", "/events", { signal: AbortSignal.any([signal, silence.signal]) });
    connection.set("live");
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS);
      const lines = (unread + piece.value).split("\n");
      unread = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) latestChange.set(JSON.parse(line.slice(6)));
    }
  } finally {
    clearTimeout(timer);
  }
}
