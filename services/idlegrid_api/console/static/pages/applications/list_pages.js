// A page of applications. It is read now and then; in between, the stream's statuses are laid over it.

import { api } from "../../lib/api.js";
import { latestChange } from "../../lib/events.js";
import { useLive } from "../../lib/live.js";
import { useEffect, useMemo, useState } from "../../lib/view.js";

// The stream tells of no deletion, and of nothing that is no longer shared.
const REREAD_SECONDS = 30;
// The grid may give an answer that it has kept for a moment.
const KEPT_MS = 5000;
const REDRAW_MS = 250;
const SEARCHED_AT_ONCE = 1000;
const MOST_REQUESTS = 5;

/** A source reads the pages of a list, and says which of the stream's statuses it `has`. */
export function ownedBy(user, identity) {
  const read = (query, signal) => api.get("/applications", { ...query, user: user === identity.user ? null : user }, { signal });
  return { key: `of ${user}`, read, has: (status) => status.owner === user };
}

export function sharedWith({ user, isAdmin }) {
  // An administrator's stream has everything. What is shared with one of their groups comes with the next reading.
  const has = ({ owner, shared_with: audience }) => owner !== user && (!isAdmin || audience?.everyone || audience?.users.includes(user));
  return { key: "shared", read: (query, signal) => api.get("/shared/applications", query, { signal }), has };
}

/** For an administrator, everyone's. Use it with the state `active`, so that those that end leave. */
export function activeFor({ user, isAdmin }, most = SEARCHED_AT_ONCE) {
  const read = async ({ cursor }, signal) => {
    const { applications } = await api.get("/active/applications", { limit: most }, { signal });
    return { applications: applications.filter((status) => Number(status.id) <= Number(cursor ?? Infinity)) };
  };
  return { key: "active", read, has: (status) => isAdmin || status.owner === user };
}

/** Null if it would accept all. Each word must be in the name, or be the id. */
function filterOf({ text = "", state }) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length && !state) return null;
  const hasWord = (status, word) => status.id === word || status.name.toLowerCase().includes(word);
  return (status) => (!state || status.state === state) && words.every((word) => hasWord(status, word));
}

/** As `useLive`. Its data is `{applications, next}`, and each status has the time at which it was `heard`. */
export function useApplications(source, { size, cursor, text, state }) {
  const keys = [source.key, size, cursor, text, state];
  const accepts = filterOf({ text, state });
  const news = useNews(source, keys);
  const load = async (signal) => {
    const began = Date.now();
    const page = await search(source, { size, cursor, accepts }, signal);
    news.forget(began - KEPT_MS, page.applications);
    return page;
  };
  const live = useLive(load, keys, { every: REREAD_SECONDS, when: () => false });
  return { ...live, data: live.data && updated(live.data, news.statuses.values(), { size, cursor, accepts }) };
}

function useNews(source, keys) {
  const news = useMemo(() => new News(), keys);
  const [, redraw] = useState(0);
  useEffect(() => {
    let timer = null;
    const stop = latestChange.listen((status) => {
      if (!source.has(status) && !news.listed.has(status.id)) return;
      news.statuses.set(status.id, { ...status, heard: Date.now() });
      timer ??= setTimeout(() => {
        timer = null;
        redraw(Date.now());
      }, REDRAW_MS);
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, [news]);
  return news;
}

class News {
  statuses = new Map();
  listed = new Set();

  /** What was heard before a reading began is in that reading, unless it is gone. */
  forget(before, listed) {
    this.listed = new Set(listed.map((status) => status.id));
    for (const [id, status] of this.statuses) if (status.heard < before) this.statuses.delete(id);
  }
}

// A filter may have to pass over much, so it stops after a while, and `next` goes on from there.
async function search(source, { size, cursor, accepts }, signal) {
  const applications = [];
  let next = cursor;
  for (let asked = 0; asked < MOST_REQUESTS; asked++) {
    const limit = accepts ? SEARCHED_AT_ONCE : size;
    const page = await source.read({ limit, cursor: next }, signal);
    applications.push(...page.applications.filter(accepts ?? Boolean).map((status) => ({ ...status, heard: Date.now() })));
    next = page.next_cursor;
    if (!next || applications.length >= size) break;
  }
  return cut(applications, next, size);
}

function updated(page, news, { size, cursor, accepts }) {
  const byId = new Map(page.applications.map((status) => [status.id, status]));
  for (const status of news) {
    const isInRange = Number(status.id) <= Number(cursor ?? Infinity) && Number(status.id) > Number(page.next ?? -1);
    if (isInRange && status.revision > (byId.get(status.id)?.revision ?? -1)) byId.set(status.id, status);
  }
  return cut([...byId.values()].filter(accepts ?? Boolean), page.next, size);
}

// Pages go by id, but different users' ids say nothing of which is newer.
function cut(applications, next, size) {
  const byId = applications.toSorted((one, other) => other.id - one.id);
  const newestFirst = byId.slice(0, size).sort((one, other) => new Date(other.submitted) - new Date(one.submitted));
  return { applications: newestFirst, next: byId[size]?.id ?? next };
}
