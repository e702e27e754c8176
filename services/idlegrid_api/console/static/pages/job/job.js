import { api, path } from "../../lib/api.js";
import { amount, commandLine, sentence } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { link, useQuery } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Card, Facts, Page } from "../../ui/layout.js";
import { Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Copyable } from "../../ui/texts.js";
import { Actions } from "../applications/actions.js";
import { RaiseBudget } from "../applications/amend.js";
import { useSteady } from "../applications/following.js";
import { Attempts, Use, decidingAttempt } from "./attempts.js";
import { History } from "./history.js";
import { Logs } from "./logs.js";
import { Outputs } from "./outputs.js";
import { Why } from "./why.js";

const UNSTARTED = ["waiting", "queued", "held", "suspended"];

export default function Job({ id }) {
  const number = id.split(/[_:]/)[0];
  const when = (status) => status.id === number;
  const job = useLive((signal) => api.get(path`/jobs/${id}`, {}, { signal }), [id], { every: 5, when });
  const { data } = job;
  const isOverBudget = data?.reason === "over-budget";
  const { data: application } = useSteady(useLive((signal) => api.get(path`/applications/${number}`, {}, { signal }), [number, isOverBudget]));
  const trail = [["Applications", "#/applications"], [application?.name || number, link`/applications/${number}`]];
  const actions = data && application && html`
    ${isOverBudget && html`<${RaiseBudget} application=${application} onDone=${job.reload} />`}
    <${Actions} address=${path`/jobs/${data.id}`} name=${`job ${data.id}`} application=${application}
      counts=${{ [data.state]: 1 }} onDone=${job.reload} />`;
  return html`
    <${Page} title=${data?.name ?? `Job ${id}`} trail=${trail} actions=${actions} summary=${data && `Job ${data.id}`}
      badge=${data && html`<${Badge} state=${data.state} />`}>
      <${Loaded} from=${job}>${() => html`<${Details} job=${data} application=${number} />`}<//>
    <//>`;
}

function Details({ job, application }) {
  const [query, changeQuery] = useQuery();
  const attempt = job.attempts.find((each) => String(each.number) === query.attempt) ?? decidingAttempt(job);
  const isUnstarted = UNSTARTED.includes(job.state);
  return html`
    ${job.message && !isUnstarted && html`
      <${Notice} tone=${job.state === "failed" ? "bad" : "info"}>
        ${job.reason && html`<strong>${job.reason}: </strong>`}<span class="lines">${job.message}</span>
      <//>`}
    ${job.deleted && html`<${Notice}>This job's attempts, logs and outputs have been deleted.<//>`}
    ${isUnstarted && html`<${Why} job=${job} />`}
    ${attempt && html`
      <${Use} attempt=${attempt} />
      <${Logs} key=${attempt.number} job=${job} attempt=${attempt} application=${application} />
      <${Outputs} job=${job} attempt=${attempt} application=${application} />
      <${Attempts} job=${job} shown=${attempt} onChoice=${(number) => changeQuery({ attempt: number })} />`}
    <div class="columns">
      <${Given} job=${job} />
      <${History} job=${job} />
    </div>`;
}

function Given({ job }) {
  const facts = [
    ["Step", job.step],
    ...Object.entries(job.params).map(([name, value]) => [`{${name}}`, value]),
    ["MPI ranks", job.ranks > 0 && job.ranks],
    ["Cost of all attempts", job.attempts.length > 1 && amount(job.attempts.reduce((sum, each) => sum + (each.cost ?? 0), 0))],
    ["Machines that must agree", job.quorum > 1 && job.quorum],
    ["Result reused from", job.reused_from && html`<a href=${link`/jobs/${job.reused_from}`}>${job.reused_from}</a>`],
    ["Not reused because", job.ran_because && sentence(job.ran_because)],
  ];
  return html`
    <${Card} title="Command">
      <div class="stack">
        ${job.command.length > 0 && html`<${Copyable} text=${commandLine(job.command)} />`}
        <${Facts} of=${facts} />
      </div>
    <//>`;
}
