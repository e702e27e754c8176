// Searching and paging a long list. Both are kept in the address.

import { number } from "../../lib/format.js";
import { useQuery } from "../../lib/router.js";
import { html, useEffect, useRef } from "../../lib/view.js";

export const PAGE_ROWS = 100;

const PAUSE_MS = 250;

/** It applies after a pause in typing, or with `onEnter` only then, for text that is an error while half written. */
export function Search({ label, name = "search", placeholder = label, onEnter = false, ...input }) {
  const [query, changeQuery] = useQuery();
  const [element, timer] = [useRef(), useRef()];
  const applied = query[name] ?? "";
  useEffect(() => {
    if (element.current.value.trim() !== applied) element.current.value = applied;
  }, [applied]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const apply = () => changeQuery({ [name]: element.current.value.trim(), page: null, cursor: null });
  const type = () => {
    clearTimeout(timer.current);
    if (!onEnter || !element.current.value) timer.current = setTimeout(apply, PAUSE_MS);
  };
  return html`
    <input ref=${element} type="search" aria-label=${label} placeholder=${placeholder} autocomplete="off" autocapitalize="off"
      spellcheck=${false} onInput=${type} onKeyDown=${(event) => event.key === "Enter" && apply()} ...${input} />`;
}

/** `options` is a list of `[value, text]`, in which the value "" is no filter. */
export function Filter({ label, name, options }) {
  const [query, changeQuery] = useQuery();
  const choose = (event) => changeQuery({ [name]: event.currentTarget.value, page: null, cursor: null });
  return html`
    <select aria-label=${label} value=${query[name] ?? ""} onChange=${choose}>
      ${options.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
    </select>`;
}

export function offsetIn(query) {
  return /^[1-9]\d{0,5}$/.test(query.page) ? (query.page - 1) * PAGE_ROWS : 0;
}

export function pageOf(rows, query) {
  return rows.slice(offsetIn(query), offsetIn(query) + PAGE_ROWS);
}

/** Where the `total` is not known, `hasMore` says whether a page follows. */
export function Pager({ total, hasMore }) {
  const [query, changeQuery] = useQuery();
  const page = offsetIn(query) / PAGE_ROWS + 1;
  const isLast = !(hasMore ?? page * PAGE_ROWS < total);
  const turn = (text, to, isEnd) => html`
    <button type="button" class="small" aria-disabled=${isEnd} onClick=${() => isEnd || changeQuery({ page: to })}>${text}</button>`;
  return (page > 1 || !isLast) && html`
    <nav class="row spread list-foot" aria-label="Pages of the list">
      <span class="muted">Page ${number(page)}${total > 0 && ` of ${number(Math.ceil(total / PAGE_ROWS))}`}</span>
      <div class="row">${turn("Previous", page - 1, page === 1)}${turn("Next", page + 1, isLast)}</div>
    </nav>`;
}
