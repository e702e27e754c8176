// The page is in the address's fragment, as in `#/applications/17?state=failed`.

import { path, queryText } from "./api.js";
import { Store, useStore } from "./store.js";

export const place = new Store(readPlace());
addEventListener("hashchange", () => place.set(readPlace()));

function readPlace() {
  const [, address, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { address: address.replace(/\/$/, "") || "/", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** A template tag for links, as in link`/jobs/${id}`. */
export function link(parts, ...values) {
  return `#${path(parts, ...values)}`;
}

export function go(href, { replace = false } = {}) {
  if (replace) history.replaceState(null, "", href);
  else location.hash = href;
  place.set(readPlace());
}

/** The address's query, and a function that changes some of it, so that a filter survives a reload and can be sent on. */
export function useQuery() {
  const change = (changes) => {
    go(`#${place.value.address}${queryText({ ...place.value.query, ...changes })}`, { replace: true });
  };
  return [useStore(place).query, change];
}

/** The values of a pattern such as `/jobs/:id`, or null. */
export function match(pattern, address) {
  const [wanted, given] = [pattern.split("/"), address.split("/")];
  if (wanted.length !== given.length) return null;
  const values = {};
  for (const [at, part] of wanted.entries()) {
    if (part.startsWith(":")) values[part.slice(1)] = decoded(given[at]);
    else if (part !== given[at]) return null;
  }
  return values;
}

function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
