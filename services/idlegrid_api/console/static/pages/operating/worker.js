import { api, path, queryText } from "../../lib/api.js";
import { counted, number, sentence, size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { link } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html, useState } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Card, Facts, Figure, Page } from "../../ui/layout.js";
import { Empty, Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Ago } from "../../ui/texts.js";
import { PromoteOrDemote, Promotion } from "./promotion.js";

export default function Worker({ name }) {
  const { isAdmin, administers } = useIdentity();
  const workers = useLive((signal) => api.get("/workers", { name }, { signal }), [name], { every: 3 });
  const machines = useLive(async (signal) => (isAdmin || administers.length ? api.get("/machines", { name }, { signal }) : []), [name], { every: 60 });
  const worker = asOne(workers.data ?? []);
  const machine = machines.data?.findLast((each) => each.name === name);
  const reload = () => [workers, machines].forEach((each) => each.reload());
  const actions = html`
    ${machine && !machine.revoked && worker?.bridge !== "flock" && html`<${Revoke} name=${name} onDone=${reload} />`}
    ${worker && html`<${PromoteOrDemote} worker=${worker} onDone=${reload} />`}
    ${worker && html`<${Restrain} worker=${worker} onDone=${reload} />`}`;
  const absent = html`
    <div class="card">
      <${Empty} icon="workers" title="No worker of this name has been connected lately"><a href="#/workers">Show all workers</a><//>
    </div>`;
  return html`
    <${Page} title=${name} trail=${[["Workers", "#/workers"]]} actions=${actions} badge=${worker && html`<${Badge} state=${worker.state} />`}>
      <${Loaded} from=${workers}>
        ${() => html`
          ${worker ? html`<${Standing} worker=${worker} />` : absent}
          ${worker?.promotion && html`<${Promotion} worker=${worker} />`}
          ${(worker || machine) && html`<${Card} title="Machine"><${Facts} of=${[...workerFacts(worker), ...machineFacts(machine)]} /><//>`}
          ${worker && html`<${Ad} attributes=${worker.attributes} />`}`}
      <//>
    <//>`;
}

/** A volunteer is all the tabs at its address. */
function asOne(namesakes) {
  const online = namesakes.filter((each) => each.state !== "offline");
  if (online.length < 2 || online[0].attributes.IsVolunteer !== true) return online[0] ?? namesakes[0];
  const sums = ["running", "busy_cpus", "cpus", "memory"].map((key) => [key, online.reduce((sum, each) => sum + each[key], 0)]);
  return { ...(online.find((each) => each.state === "busy") ?? online[0]), ...Object.fromEntries(sums), tabs: online.length };
}

function Restrain({ worker: { name, state, group, message }, onDone }) {
  const act = (verb, outcome) => async () => {
    await api.post(path`/workers/${name}/${verb}`);
    onDone();
    return outcome;
  };
  if (!useIdentity().mayManageGroup(group)) return null;
  const confirm = { title: `Drain ${name}?`, text: "It takes no new jobs until it is resumed. The jobs that it has go on.", verb: "Drain" };
  const isRestrained = ["draining", "quarantined"].includes(state);
  return html`
    ${state !== "draining" && html`<${Action} run=${act("drain", `Draining ${name}.`)} confirm=${confirm}>Drain<//>`}
    ${(isRestrained || (state === "offline" && message)) && html`<${Action} class="primary" run=${act("resume", `Resumed ${name}.`)}>Resume<//>`}`;
}

function Revoke({ name, onDone }) {
  const revoke = async () => {
    await api.delete(path`/machines/${name}`);
    onDone();
    return `Revoked ${name}.`;
  };
  const text = "Its connection is closed, and its jobs run again elsewhere. Only another join token lets it back in.";
  return html`<${Action} class="danger" run=${revoke} confirm=${{ title: `Revoke ${name}?`, text, verb: "Revoke" }}>Revoke the machine<//>`;
}

function Standing({ worker }) {
  return html`
    ${worker.flag && html`<${Notice} tone="warning">${sentence(worker.flag)}<//>`}
    <div class="figures">
      <${Figure} label="Jobs" value=${number(worker.running)} note="Running now" />
      ${worker.bridge !== "flock" && html`
        <${Figure} label="CPUs" value=${`${number(worker.busy_cpus)} of ${number(worker.cpus)}`} note="In use" />
        <${Figure} label="Memory" value=${size(worker.memory)} note="For all its jobs" />`}
      ${worker.gpus > 0 && html`<${Figure} label="GPUs" value=${number(worker.gpus)} />`}
    </div>
    ${(worker.state !== "busy" || worker.busy_cpus < worker.cpus) && html`<${Why} worker=${worker} />`}`;
}

function Why({ worker: { name, state } }) {
  const why = useLive((signal) => api.get(path`/workers/${name}/why`, {}, { signal }), [name, state], { every: 5 });
  const unmet = (each, source) => html`
    <li key=${each.expression}>
      <code class="lines">${each.expression}</code>
      <p class="muted small lines">${[source, each.hint].filter(Boolean).join(": ")}</p>
    </li>`;
  return html`
    <${Card} title=${{ busy: "Why it has free CPUs", idle: "Why it is idle" }[state] ?? "Why it takes no jobs"}>
      <${Loaded} from=${why}>
        ${({ message, clauses, refusals }) => html`
          <p class="lines capitalised">${message}</p>
          <ul class="unmet">
            ${clauses.map((each) => unmet(each, "It does not meet this"))}
            ${refusals.map((each) => unmet(each, `It refuses ${counted(each.count, "job")} by ${each.source}`))}
          </ul>`}
      <//>
    <//>`;
}

function workerFacts(worker) {
  return !worker ? [] : [
    ["Platform", worker.platform],
    ["Version", worker.version],
    ["Group", worker.group && html`<a href=${`#/workers${queryText({ group: worker.group })}`}>${worker.group}</a>`],
    ["Stands for", worker.bridge === "flock" && "Another grid"],
    ["Works for the master", worker.master && html`<a href=${link`/workers/${worker.master}`}>${worker.master}</a>`],
    ["Open tabs", worker.tabs],
    ["Takes only the jobs of", worker.only_user],
    ["Last heard", html`<${Ago} time=${worker.last_seen} />`],
  ];
}

function machineFacts(machine) {
  return !machine ? [] : [
    ["Enrolled", html`<${Ago} time=${machine.enrolled} />`],
    ["With the join token", html`<code>${machine.join_token}</code>`],
    ["Revoked", machine.revoked && html`<${Ago} time=${machine.revoked} />`],
  ];
}

function Ad({ attributes }) {
  const [search, setSearch] = useState("");
  const rows = Object.entries(attributes)
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)])
    .filter((row) => row.join(" ").toLowerCase().includes(search.trim().toLowerCase()))
    .sort(([one], [other]) => one.localeCompare(other));
  const columns = [
    { title: "Attribute", class: "attribute", cell: ([name]) => html`<code>${name}</code>` },
    { title: "Value", cell: ([, value]) => html`<code class="lines">${value}</code>` },
  ];
  const input = html`<input type="search" aria-label="Find an attribute" placeholder="Find an attribute" onInput=${(event) => setSearch(event.currentTarget.value)} />`;
  return html`
    <${Card} title="Ad" note="What the worker says of itself, for jobs' requirements and ranks" actions=${input} flush>
      <${Table} label="Attributes" columns=${columns} rows=${rows} rowKey=${([name]) => name} empty=${html`<${Empty} title="No attribute matches" />`} />
    <//>`;
}
