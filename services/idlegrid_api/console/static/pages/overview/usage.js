import { queryText } from "../../lib/api.js";
import { counted, duration, number } from "../../lib/format.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { figure } from "../../ui/chart.js";
import { Card } from "../../ui/layout.js";
import { Empty } from "../../ui/notices.js";

const ROWS = 5;

export function Usage({ activity }) {
  const { isAdmin } = useIdentity();
  const rows = rowsOf(activity.users);
  const percent = (seconds) => (100 * seconds) / (activity.cpu_seconds || 1);
  const empty = html`<${Empty} icon="users" title="No jobs ran">${activity.total_cpu_seconds > 0 && "A longer period may have some."}<//>`;
  return html`
    <${Card} title="Usage by user" note=${`CPU time in ${activity.during}`}
      actions=${isAdmin && html`<a class="small" href="#/users">All users</a>`}>
      ${rows.length === 0 ? empty : html`
        <ul class="usage">
          ${rows.map(({ name, others, seconds }) => html`
            <li key=${name ?? ""}>
              ${name ? html`<a class="usage-name" href=${`#/applications${queryText({ user: name })}`} title=${name}>${name}</a>` : html`<span class="usage-name muted">${others}</span>`}
              <span>${cpuTime(seconds)} <span class="usage-share muted small">${number(percent(seconds))}%</span></span>
              <div class="usage-bar"><span style=${{ width: `${percent(seconds)}%` }} /></div>
            </li>`)}
        </ul>`}
    <//>`;
}

function rowsOf(users) {
  const named = users.filter((user) => user.name !== null);
  const shown = named.slice(0, users.length > ROWS ? ROWS - 1 : ROWS);
  const rest = users.filter((user) => !shown.includes(user));
  const rows = shown.map((user) => ({ name: user.name, seconds: user.cpu_seconds }));
  const others = named.length === users.length ? counted(rest.length, "other user") : "Everyone else";
  return rest.length ? [...rows, { others, seconds: rest.reduce((sum, user) => sum + user.cpu_seconds, 0) }] : rows;
}

function cpuTime(seconds) {
  return seconds < 3600 ? duration(seconds) : `${figure(seconds / 3600)} h`;
}
