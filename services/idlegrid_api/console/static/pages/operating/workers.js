import { api } from "../../lib/api.js";
import { counted, number, size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { link, useQuery } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html, useRef } from "../../lib/view.js";
import { Card, Choice, Page } from "../../ui/layout.js";
import { Empty, Loaded, Problem } from "../../ui/notices.js";
import { Badge, StateBar, WORKER_STATES } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Ago } from "../../ui/texts.js";
import { Filter, PAGE_ROWS, Pager, Search, offsetIn } from "./finding.js";
import { AddWorker } from "./issuing.js";

const COLUMNS = [
  { title: "Worker", cell: Name },
  { title: "State", cell: State },
  { title: "Group", minor: true, cell: (worker) => worker.group },
  { title: "Platform", minor: true, class: "nowrap", cell: (worker) => worker.platform },
  { title: "CPUs in use", numeric: true, cell: (worker) => (worker.bridge === "flock" ? counted(worker.running, "job") : `${number(worker.busy_cpus)} of ${number(worker.cpus)}`) },
  { title: "Memory", numeric: true, minor: true, cell: (worker) => (worker.bridge === "flock" ? "–" : size(worker.memory)) },
  { title: "GPUs", numeric: true, minor: true, cell: (worker) => worker.gpus || "–" },
  { title: "Version", minor: true, class: "muted", cell: (worker) => worker.version },
];

export default function Workers() {
  const [query] = useQuery();
  const { data: fleet } = useLive((signal) => api.get("/fleet", {}, { signal }), [], { every: 3 });
  const { online } = fleet ?? {};
  const summary = online ? `${number(online.workers)} connected, with ${number(online.busy_cpus)} of ${counted(online.cpus, "CPU")} in use` : "The machines that run jobs";
  return html`
    <${Page} title="Workers" summary=${summary} actions=${html`<${AddWorker} group=${query.group} />`}>
      <${Card} flush>
        <${Filters} fleet=${fleet} />
        <${List} fleet=${fleet} />
      <//>
    <//>`;
}

function Filters({ fleet }) {
  const [query, changeQuery] = useQuery();
  const { data: groups = [] } = useLive((signal) => api.get("/groups", {}, { signal }), [], { every: 60 });
  const counts = Object.fromEntries(WORKER_STATES.map((state) => [state, fleet?.states[state].workers ?? 0]));
  const states = WORKER_STATES.filter((state) => counts[state] || state === query.state).map((state) => [
    state,
    html`<span class="state-count" data-state=${state}>${state} <strong>${number(counts[state])}</strong></span>`,
  ]);
  const groupNames = [...new Set([...groups.map((group) => group.name), query.group])].filter(Boolean);
  return html`
    <div class="list-head stack">
      <${StateBar} counts=${counts} order=${WORKER_STATES} />
      <div><${Choice} label="State" options=${[[undefined, "All"], ...states]} value=${query.state} onChange=${(state) => changeQuery({ state, page: null })} /></div>
      <div class="list-filters">
        <${Search} label="Search by name" />
        ${query.master && html`<${Filter} label="Master" name="master" options=${[["", "Below any master, or none"], [query.master, `Below ${query.master}`]]} />`}
        ${groupNames.length > 0 && html`<${Filter} label="Group" name="group" options=${[["", "Any group"], ...groupNames.map((name) => [name, name])]} />`}
        <${Search} label="ClassAd constraint" name="constraint" class="longer" onEnter placeholder='Constraint, such as Cpus >= 8, then Enter' />
      </div>
    </div>`;
}

function List({ fleet }) {
  const [query] = useQuery();
  const { state, group, master, search, constraint } = query;
  const wanted = { state, group, master, search, constraint, offset: offsetIn(query), limit: PAGE_ROWS + 1, brief: true };
  // A constraint is evaluated on every worker's ad.
  const workers = useLive((signal) => api.get("/workers", wanted, { signal }), [JSON.stringify(wanted)], { every: constraint ? 10 : 3 });
  const shown = useRef();
  if (workers.error?.status === 400) return html`<${Problem} error=${workers.error} />`;
  // The last rows stay until a new filter's have come.
  if (workers.data || workers.error) shown.current = workers.data;
  const isNarrowed = Boolean(group || master || search || constraint);
  const total = fleet && !isNarrowed ? WORKER_STATES.reduce((sum, each) => sum + ([undefined, each].includes(state) ? fleet.states[each].workers : 0), 0) : undefined;
  return html`
    <${Loaded} from=${{ ...workers, data: shown.current }}>
      ${(rows) => html`
        <${WorkerTable} label="Workers" rows=${rows.slice(0, PAGE_ROWS)}
          empty=${html`<${NoWorkers} isFiltered=${isNarrowed || state || wanted.offset > 0} search=${search} />`} />
        <${Pager} total=${total} hasMore=${rows.length > PAGE_ROWS} />`}
    <//>`;
}

export function WorkerTable({ rows, ...table }) {
  // Volunteers' tabs at one address have one name.
  const namesakes = Map.groupBy(rows, (worker) => worker.name);
  return html`<${Table} columns=${COLUMNS} rows=${rows} rowKey=${(worker) => `${worker.name} ${namesakes.get(worker.name).indexOf(worker)}`} ...${table} />`;
}

function NoWorkers({ isFiltered, search }) {
  const { isAdmin, administers } = useIdentity();
  const mayAdd = isAdmin || administers.length > 0;
  if (!isFiltered) {
    return html`
      <${Empty} icon="workers" title="No workers yet">
        Jobs wait until a machine joins. ${mayAdd ? "“Add a worker” gives the command to run there." : "An administrator can add one."}
      <//>`;
  }
  return html`
    <${Empty} icon="search" title="No worker matches">
      <a href="#/workers">Show all workers</a>
      ${search && mayAdd && html`<a href=${link`/workers/${search}`}>Look for an enrolled machine of that name</a>`}
    <//>`;
}

function Name({ name, only_user: user, master, promotion, bridge }) {
  const remarks = [
    bridge === "flock" && "another grid",
    promotion && `master of ${counted(promotion.recruits, "worker")}`,
    master && `below ${master}`,
    user && `only for ${user}`,
  ].filter(Boolean);
  return html`
    <a class="clipped" href=${link`/workers/${name}`} title=${name}>${name}</a>
    ${remarks.length > 0 && html`<span class="muted small clipped">${remarks.join(", ")}</span>`}`;
}

function State({ state, message, flag, last_seen: seen }) {
  return html`
    <div class="row" title=${message}>
      <${Badge} state=${state} />
      ${flag && html`<${Badge} state="warning">outvoted<//>`}
      ${state === "offline" && html`<span class="muted small minor"><${Ago} time=${seen} /></span>`}
    </div>`;
}
