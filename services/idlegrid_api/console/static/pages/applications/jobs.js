// One page of jobs at a time, so that a million cost what a few do. The address has `state`, `step` and `from`.

import { api, path } from "../../lib/api.js";
import { counted, duration, number, total } from "../../lib/format.js";
import { useNow } from "../../lib/live.js";
import { go, link, useQuery } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { useTask } from "../../ui/forms.js";
import { Card } from "../../ui/layout.js";
import { Empty, Loaded, Notice, Problem } from "../../ui/notices.js";
import { Badge, JOB_STATES } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { decidingAttempt } from "../job/attempts.js";
import { whereRun } from "../job/hosts.js";
import { useFollowing, useSteady } from "./following.js";
import { Pager, pageStart } from "./pager.js";

const PAGE = 20;
const STEPS_OFFERED = 100;
const UNKNOWN = "–";
// Placeholders that tell nothing more than a job's name or its file.
const DERIVED = ["dir", "stem", "iteration", "cluster"];

export function Jobs({ application, tree }) {
  const { id, revision } = application;
  const [query, changeQuery] = useQuery();
  const step = query.step ? tree.get(query.step) : undefined;
  const state = JOB_STATES.includes(query.state) ? query.state : "";
  const { counts } = step ?? application;
  const start = pageStart(query.from, state ? counts[state] ?? 0 : total(counts), PAGE);
  const load = (signal) => readPage(id, { state, step: step?.name }, start, signal);
  const page = useSteady(useFollowing(load, [id, state, step?.name, start], revision, 1));
  const filter = (changes) => changeQuery({ ...changes, from: null });
  const finding = useTask((text) => find(text, id, tree, filter));
  const filters = html`
    ${tree.size > 2 && html`<${StepFilter} tree=${tree} chosen=${step} onChange=${(name) => filter({ step: name })} />`}
    <${StateFilter} counts=${counts} chosen=${state} onChange=${(name) => filter({ state: name })} />
    <${Finder} id=${id} onFind=${finding.run} />`;
  const empty = html`
    <${Empty} icon="search" title=${`No ${state} jobs${step ? ` in ${step.name}` : ""}`}>
      <button type="button" onClick=${() => filter({ state: null, step: null })}>Show all jobs</button>
    <//>`;
  return html`
    <${Card} title="Jobs" note=${page.data && counted(page.data.count, `${state} job`.trim())} actions=${filters} flush>
      <${Problem} error=${finding.error} />
      ${query.step && !step && html`<${Notice} tone="warning">There is no step ${query.step}, so the jobs of all steps are shown.<//>`}
      <${Loaded} from=${page}>
        ${({ jobs, count }) => html`
          <div class="jobs" aria-busy=${page.isStale}><${Rows} jobs=${jobs} empty=${empty} /></div>
          <${Pager} label="Pages of jobs" start=${start} count=${count} size=${PAGE} onChange=${(row) => changeQuery({ from: row || null })} />`}
      <//>
    <//>`;
}

// The grid cuts a page short if its jobs lie far apart.
async function readPage(id, filters, start, signal) {
  const jobs = new Map();
  for (let read = 0; ;) {
    const query = { ...filters, brief: true, offset: start + read, limit: PAGE - read };
    const page = await api.get(path`/applications/${id}/jobs`, query, { signal });
    for (const job of page.jobs) jobs.set(job.id, job);
    read += page.jobs.length;
    if (read >= PAGE || !page.jobs.length || !page.next_cursor) return { jobs: [...jobs.values()], count: page.total };
  }
}

/** A step of several jobs becomes the filter. */
async function find(text, application, tree, filter) {
  const id = /^\d+$/.test(text) ? `${application}_${text}` : /^\d+[_:]/.test(text) ? text : `${application}:${text}`;
  const step = id.startsWith(`${application}:`) && tree.get(id.slice(application.length + 1));
  if (step?.holder && total(step.counts) !== 1) return filter({ step: step.name, state: null });
  const job = await api.get(path`/jobs/${id}`);
  return go(link`/jobs/${job.id}`);
}

function Finder({ id, onFind }) {
  const submit = (event) => {
    event.preventDefault();
    const text = event.currentTarget.elements.job.value.trim();
    if (text) onFind(text);
  };
  return html`
    <form class="job-finder" role="search" onSubmit=${submit}>
      <input name="job" aria-label="Go to a job by its id or name" placeholder=${`${id}_0, or a name`} required
        autocomplete="off" autocapitalize="off" spellcheck=${false} />
      <button>Go</button>
    </form>`;
}

function StateFilter({ counts, chosen, onChange }) {
  return html`
    <select aria-label="State" value=${chosen} onChange=${(event) => onChange(event.currentTarget.value)}>
      <option value="">Any state</option>
      ${JOB_STATES.map((state) => html`<option key=${state} value=${state}>${state}${counts[state] ? ` (${number(counts[state])})` : ""}</option>`)}
    </select>`;
}

function StepFilter({ tree, chosen, onChange }) {
  const steps = new Set([...tree.get("").children.slice(0, STEPS_OFFERED), ...(chosen ? [chosen] : [])]);
  return html`
    <select class="step-filter" aria-label="Step" value=${chosen?.name ?? ""} onChange=${(event) => onChange(event.currentTarget.value)}>
      <option value="">Any step</option>
      ${[...steps].map(({ name }) => html`<option key=${name} value=${name}>${name}</option>`)}
    </select>`;
}

function Rows({ jobs, empty }) {
  const now = useNow(jobs.some((job) => job.state === "running"));
  const columns = [
    { title: "Job", class: "job-name", cell: (job) => html`<a href=${link`/jobs/${job.id}`} title=${job.name}>${job.name}</a>` },
    { title: "Id", minor: true, class: "job-id muted", cell: (job) => job.id },
    { title: "State", class: "job-state", cell: (job) => html`<${Badge} state=${job.state} />` },
    { title: "Worker", minor: true, class: "job-worker", cell: (job) => whereRun(decidingAttempt(job)) ?? UNKNOWN },
    { title: "Took", numeric: true, class: "job-time", cell: (job) => timeOf(decidingAttempt(job), now) },
    { title: "Details", minor: true, class: "job-details muted", cell: (job) => html`<span title=${detailsOf(job)}>${detailsOf(job)}</span>` },
  ];
  return html`<${Table} label="Jobs" columns=${columns} rows=${jobs} rowKey=${(job) => job.id} empty=${empty} />`;
}

function timeOf(attempt, now) {
  if (attempt?.outcome) return attempt.seconds ? duration(attempt.seconds) : UNKNOWN;
  return attempt?.started ? duration(Math.max(1, Math.round((now - new Date(attempt.started)) / 1000))) : UNKNOWN;
}

function detailsOf({ attempts, message, params, ranks, reused_from: source }) {
  return [
    ranks > 0 && counted(ranks, "rank"),
    attempts.length > 1 && counted(attempts.length, "attempt"),
    source && `reused from ${source}`,
    message,
    Object.entries(params).filter(([name]) => !DERIVED.includes(name)).map(([name, value]) => `${name}=${value}`).join(" "),
  ].filter(Boolean).join(" · ");
}
