import { api } from "../../lib/api.js";
import { dateTime } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Filter, PAGE_ROWS, Search } from "./finding.js";

const TONES = { done: "good", refused: "bad", failed: "warning", unknown: "waiting" };
const HOURS = new Map([["1h", [1, "The last hour"]], ["24h", [24, "The last day"]], ["7d", [168, "The last week"]], ["30d", [720, "The last 30 days"]]]);
const REQUESTS_PER_PAGE = 5;
const COLUMNS = [
  { title: "When", minor: true, class: "nowrap muted", cell: (entry) => dateTime(entry.time) },
  { title: "Who", class: "actor", cell: (entry) => html`<div class="lines">${entry.user}</div><div class="muted small lines minor">${entry.address}</div>` },
  { title: "What", cell: Deed },
  { title: "Outcome", cell: (entry) => html`<${Badge} state=${TONES[entry.outcome]}>${entry.outcome}<//>` },
];

export default function Audit() {
  const [query, changeQuery] = useQuery();
  const isFiltered = ["user", "action", "subject", "outcome", "since"].some((name) => query[name]);
  // A filter may have to read far back, and older pages do not change.
  const log = useLive((signal) => read(query, signal), [JSON.stringify(query)], { every: query.cursor ? Infinity : isFiltered ? 60 : 10 });
  const turn = (cursor) => {
    changeQuery({ cursor });
    scrollTo(0, 0);
  };
  const empty = (hasMore) => html`
    <${Empty} icon="audit" title=${isFiltered ? `No entry matches${hasMore ? " so far" : ""}` : "Nothing is recorded yet"}>
      ${isFiltered ? "A user and a subject must be given whole." : "Every change that takes an administrator will be here."}
    <//>`;
  return html`
    <${Page} title="Audit log" summary="Administrative acts, sign-ins and refusals, newest first">
      <${Card} flush>
        <div class="list-head list-filters">
          <${Search} label="User" name="user" />
          <${Search} label="Action" name="action" />
          <${Search} label="Subject" name="subject" />
          <${Filter} label="Outcome" name="outcome" options=${[["", "Any outcome"], ...Object.keys(TONES).map((each) => [each, each])]} />
          <${Filter} label="Period" name="since" options=${[["", "Any time"], ...[...HOURS].map(([key, [, text]]) => [key, text])]} />
        </div>
        <${Loaded} from=${log}>
          ${({ entries, next }) => html`
            <${Table} label="Audit log" columns=${COLUMNS} rows=${entries} rowKey=${(entry) => entry.id} empty=${empty(next)} />
            ${(next || query.cursor) && html`
              <div class="row list-foot">
                ${query.cursor && html`<button type="button" class="small" onClick=${() => turn(null)}>Newest</button>`}
                ${next && html`<button type="button" class="small" onClick=${() => turn(next)}>Older</button>`}
              </div>`}`}
        <//>
      <//>
    <//>`;
}

async function read({ user, action, subject, outcome, since, cursor }, signal) {
  const start = HOURS.has(since) ? new Date(Date.now() - HOURS.get(since)[0] * 3_600_000).toISOString() : null;
  const filter = { user, action: action?.toLowerCase().replaceAll(" ", "_"), subject, outcome, since: start };
  const entries = [];
  let [next, requests] = [cursor, 0];
  do {
    const page = await api.get("/audit", { ...filter, cursor: next, limit: PAGE_ROWS - entries.length }, { signal });
    entries.push(...page.entries);
    next = page.next_cursor;
  } while (next && entries.length < PAGE_ROWS && ++requests < REQUESTS_PER_PAGE);
  return { entries, next };
}

/** Most details are a request's body. */
function readable(details) {
  try {
    const [, body, rest] = details.match(/^(\{.*\}) ?(.*)$/s);
    const text = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? "none").replaceAll('"', ""));
    return [...Object.entries(JSON.parse(body)).map(([key, value]) => `${key}: ${text(value)}`), rest].filter(Boolean).join(" · ");
  } catch {
    return details;
  }
}

function Deed({ time, action, subject, owner, details, cause }) {
  return html`
    <div class="lines"><strong>${action.replaceAll("_", " ")}</strong> ${subject}${owner && owner !== subject && html` <span class="muted">of ${owner}</span>`}</div>
    ${details && html`<div class="muted small lines">${readable(details)}</div>`}
    ${cause && html`<div class="small lines">${cause}</div>`}
    <div class="muted small narrow-only">${dateTime(time)}</div>`;
}
