import { api, path } from "../../lib/api.js";
import { dateTime } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { whereRun } from "./hosts.js";

const LATEST = 50;

export function History({ job }) {
  const when = (status) => job.id.split(/[_:]/)[0] === status.id;
  const events = useLive((signal) => api.get(path`/jobs/${job.id}/events`, {}, { signal }), [job.id], { when });
  const line = ({ time, event, attempt, worker, ran_on, hosts, user, message }) => html`
    <li>
      <time class="muted small" datetime=${time}>${dateTime(time)}</time>
      <span class="lines">
        <strong>${event}</strong>${worker && (!job.ranks || hosts.length > 0) && ` on ${whereRun({ worker, ran_on, hosts })}`}${user && ` by ${user}`}${attempt > 1 && ` (attempt ${attempt})`}
        ${message && html`<span class="muted">: ${message}</span>`}
      </span>
    </li>`;
  return html`
    <${Card} title="History" note=${events.data?.length > LATEST && `The latest ${LATEST} events`}>
      <${Loaded} from=${events}>${(all) => html`<ol class="history">${all.slice(-LATEST).map(line)}</ol>`}<//>
    <//>`;
}
