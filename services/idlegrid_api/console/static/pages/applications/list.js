import { api } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html, useEffect, useId, useRef } from "../../lib/view.js";
import { Icon } from "../../ui/icon.js";
import { Card, Choice, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { activeFor, ownedBy, sharedWith, useApplications } from "./list_pages.js";
import { ApplicationTable, NoApplications } from "./list_table.js";

const PAGE_SIZE = 50;
const TYPING_MS = 300;
const USER_NAME = /^[A-Za-z0-9][\w.@-]{0,63}$/;
const LISTS = [[undefined, "Mine"], ["shared", "Shared with me"]];
const EVERYONES = ["active", "Everyone's active"];
const STATES = [[undefined, "All"], ["active", "Active"], ["succeeded", "Succeeded"], ["failed", "Failed"], ["cancelled", "Cancelled"]];

export default function Applications() {
  const identity = useIdentity();
  const [query, changeQuery] = useQuery();
  const view = viewOf(query, identity);
  const choose = (changes) => changeQuery({ ...changes, pages: null });
  const source = sourceOf(view, identity);
  const state = view.list === "active" ? "active" : view.state;
  const live = useApplications(source, { size: PAGE_SIZE, cursor: view.pages.at(-1), text: view.text, state });
  const page = useLastOf(live, source.key);
  const submit = html`<a class="button primary" href="#/submit"><${Icon} name="add" />Submit</a>`;
  return html`
    <${Page} title="Applications" summary=${summaryOf(view)} actions=${submit}>
      <div class="row spread">
        <div class="row listed-controls">
          <${Choice} label="Whose" options=${identity.isAdmin ? [...LISTS, EVERYONES] : LISTS} value=${view.user ? null : view.list}
            onChange=${(list) => choose({ list, user: null })} />
          ${identity.isAdmin && html`<${UserChooser} value=${view.user} onChange=${(user) => choose({ user, list: null })} />`}
        </div>
        <div class="row listed-controls">
          <${Typed} label="Filter by name or id" value=${view.text} onChange=${(name) => choose({ name })} />
          ${view.list !== "active" && html`
            <${Choice} label="State" options=${STATES} value=${view.state} onChange=${(chosen) => choose({ state: chosen })} />`}
        </div>
      </div>
      <${Card} flush>
        <${Loaded} from=${page}>
          ${({ applications, next }) => html`
            <${ApplicationTable} applications=${applications} showsOwner=${Boolean(view.list)}
              empty=${html`<${Nothing} view=${view} isMore=${Boolean(next)} onClear=${() => choose({ name: null, state: null })} />`} />`}
        <//>
      <//>
      <${Paging} pages=${view.pages} next=${page.data?.next} isBusy=${!live.data} onChange=${(pages) => changeQuery({ pages: pages.join("-") })} />
    <//>`;
}

/** Anyone may edit an address, so what the grid would refuse is left out. `pages` has each later page's cursor. */
function viewOf({ list, user = "", name = "", state, pages = "" }, identity) {
  const known = list === "shared" || (list === "active" && identity.isAdmin) ? list : undefined;
  const isOther = identity.isAdmin && !known && user !== identity.user && USER_NAME.test(user);
  return {
    list: known,
    user: isOther ? user : undefined,
    text: name,
    state: known !== "active" ? STATES.find(([each]) => each === state)?.[0] : undefined,
    pages: pages.split("-").filter((cursor) => /^[1-9]\d{0,14}$/.test(cursor)),
  };
}

function sourceOf({ list, user }, identity) {
  if (list === "shared") return sharedWith(identity);
  return list === "active" ? activeFor(identity) : ownedBy(user ?? identity.user, identity);
}

function summaryOf({ list, user }) {
  if (list === "shared") return "What others have shared with you";
  return list === "active" ? "What has not ended, of all users" : `What ${user ? `${user} has` : "you have"} submitted, newest first`;
}

/** The old rows stay until those of a new filter or page have come. */
function useLastOf(live, key) {
  const last = useRef({});
  if (live.data || live.error || last.current.key !== key) last.current = { key, data: live.data };
  return { ...live, data: last.current.data };
}

/** `onChange` is called after a pause in the typing. */
function Typed({ label, value = "", onChange }) {
  const [input, timer] = [useRef(), useRef()];
  useEffect(() => () => clearTimeout(timer.current), []);
  useEffect(() => {
    if (document.activeElement !== input.current) input.current.value = value;
  }, [value]);
  const type = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => onChange(input.current.value.trim()), TYPING_MS);
  };
  return html`<input ref=${input} type="search" aria-label=${label} placeholder=${label} size="16" autocomplete="off" autocapitalize="off"
    spellcheck=${false} onInput=${type} />`;
}

// Any name may be typed, since the grid lists only the users who have run something of late.
function UserChooser({ value = "", onChange }) {
  const [id, input] = [useId(), useRef()];
  const { data: users = [] } = useLive((signal) => api.get("/users", {}, { signal }), []);
  useEffect(() => {
    input.current.value = value;
  }, [value]);
  const choose = ({ currentTarget: field }) => field.reportValidity() && onChange(field.value.trim());
  return html`
    <input ref=${input} list=${id} aria-label="Another user's" placeholder="Another user's" size="12" autocomplete="off"
      autocapitalize="off" spellcheck=${false} pattern=${String.raw`\s*[A-Za-z0-9][\w.@\-]{0,63}\s*`}
      title="A user's name, then Enter" onChange=${choose} />
    <datalist id=${id}>${users.map(({ name }) => html`<option key=${name} value=${name} />`)}</datalist>`;
}

function Nothing({ view, isMore, onClear }) {
  if (view.text || view.state) {
    return html`
      <${Empty} icon="search" title=${isMore ? "None of these matches" : "No application matches"}>
        ${isMore && html`<p>There are older applications still to search.</p>`}
        <button type="button" onClick=${onClear}>Clear the filter</button>
      <//>`;
  }
  if (view.pages.length || isMore) return html`<${Empty} icon="applications" title="Nothing on this page" />`;
  if (view.user) return html`<${Empty} icon="applications" title=${`${view.user} has no applications`} />`;
  if (view.list === "active") return html`<${Empty} icon="applications" title="No application is active" />`;
  if (!view.list) return html`<${NoApplications} />`;
  return html`
    <${Empty} icon="users" title="Nothing is shared with you">
      <p>The owner of an application can let you follow it and fetch its results, with <code>idlegrid share</code>.</p>
    <//>`;
}

function Paging({ pages, next, isBusy, onChange }) {
  if (!pages.length && !next) return null;
  const button = (text, to) => html`
    <button type="button" aria-disabled=${!to} onClick=${() => to && !isBusy && onChange(to)}>${text}</button>`;
  return html`
    <nav class="row spread" aria-label="Pages of applications">
      <span class="muted">Page ${pages.length + 1}</span>
      <div class="row">${button("Newer", pages.length > 0 && pages.slice(0, -1))}${button("Older", next && [...pages, next])}</div>
    </nav>`;
}
