import { api } from "../../lib/api.js";
import { counted, number } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { link, useQuery } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Card, Choice, Figure, Page } from "../../ui/layout.js";
import { Empty, Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";

const BACKLOG = 1000;
const KINDS = {
  parked: "Messages that could not be handled",
  inbox: "A service's inbox",
  grace: "Notices of lost workers, until they expire",
  lease: "Held by a gateway while it lives",
  discarded: "Where fleeting messages vanish",
  private: "One connection's own",
  other: "Not the grid's",
};
const VIEWS = new Map([
  [undefined, ["Lasting", (queue) => !["private", "other"].includes(queue.kind)]],
  ["dead", ["Dead letters", (queue) => queue.dead_letter]],
  ["all", ["All", () => true]],
]);

export default function Queues() {
  const listed = useLive((signal) => api.get("/queues", {}, { signal }), [], { every: 5 });
  return html`
    <${Page} title="Queues" summary="The broker's queues, through which the services talk">
      <${Loaded} from=${listed}>${(queues) => html`<${Summary} queues=${queues} /><${List} queues=${queues} />`}<//>
    <//>`;
}

function Summary({ queues }) {
  const waiting = (kind) => queues.filter((queue) => queue.kind === kind).reduce((sum, queue) => sum + queue.messages, 0);
  const parked = queues.find((queue) => queue.kind === "parked");
  return html`
    ${parked?.messages > 0 && html`
      <${Notice} tone="warning">
        <div class="row spread">
          <span>${counted(parked.messages, "message")} could not be handled. The rest flow on.</span>
          <a class="button small" href=${link`/queues/${parked.name}`}>Inspect</a>
        </div>
      <//>`}
    <div class="figures">
      <${Figure} label="Parked" value=${number(waiting("parked"))} note="Dead letters to inspect" />
      <${Figure} label="In inboxes" value=${number(waiting("inbox"))} note="Waiting for a service" />
      <${Figure} label="In grace" value=${number(waiting("grace"))} note="Notices of lost workers" />
    </div>`;
}

function List({ queues }) {
  const [query, changeQuery] = useQuery();
  const view = VIEWS.has(query.show) ? query.show : undefined;
  const order = Object.keys(KINDS);
  const rows = queues.filter(VIEWS.get(view)[1]).sort((one, other) => order.indexOf(one.kind) - order.indexOf(other.kind));
  const columns = [
    { title: "Queue", cell: Name },
    { title: "Holds", minor: true, class: "muted", cell: (queue) => KINDS[queue.kind] },
    { title: "Waiting", numeric: true, cell: (queue) => number(queue.messages) },
    { title: "Unacknowledged", numeric: true, minor: true, cell: (queue) => (queue.unacknowledged === null ? "–" : number(queue.unacknowledged)) },
    { title: "Consumers", numeric: true, cell: (queue) => number(queue.consumers) },
  ];
  const views = html`
    <${Choice} label="Show" options=${[...VIEWS].map(([key, [text]]) => [key, text])} value=${view} onChange=${(show) => changeQuery({ show })} />`;
  return html`
    <${Card} title=${counted(rows.length, "queue")} actions=${views} flush>
      <${Table} label="Queues" columns=${columns} rows=${rows} rowKey=${(queue) => queue.name}
        empty=${html`<${Empty} icon="queues" title="No queues">A coordinator declares them when it starts.<//>`} />
    <//>`;
}

function Name(queue) {
  const [tone, fault] = faultOf(queue);
  return html`
    <div class="row">
      <span class="mono lines">${queue.kind === "parked" ? html`<a href=${link`/queues/${queue.name}`}>${queue.name}</a>` : queue.name}</span>
      ${fault && html`<${Badge} state=${tone}>${fault}<//>`}
    </div>`;
}

function faultOf({ available, kind, consumers, messages }) {
  if (!available) return ["bad", "unavailable"];
  if (kind === "inbox" && !consumers) return ["warning", "no consumer"];
  if (kind === "inbox" && messages >= BACKLOG) return ["warning", "backlog"];
  return [];
}
