import { api, path } from "../../lib/api.js";
import { dateTime, number } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Field } from "../../ui/forms.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Ago, Copyable } from "../../ui/texts.js";
import { Expiry, Issuer, isLoopback } from "./issuing.js";
import { ACTIONS } from "./settings.js";
import { WorkerTable } from "./workers.js";

const IS_VOLUNTEER = "IsVolunteer =?= true";
const TABS_SHOWN = 20;

export default function Volunteers() {
  const links = useLive((signal) => api.get("/volunteers/links", {}, { signal }), [], { every: 30 });
  const issue = ({ expires, separate_tabs }) => api.post("/volunteers/links", { expires, separate_tabs: Boolean(separate_tabs) });
  const actions = html`
    <${Issuer} title="New link" verb="Make the link" issue=${issue} onIssued=${links.reload} shown=${IssuedLink}>
      <p class="muted">Anyone who opens it and presses Start lends their browser, and can read the programs and inputs of the jobs that it gets.</p>
      <${Expiry} defaultValue="30d" hint="Its tabs stop then." />
      <${Field} label="Count each tab as a machine" name="separate_tabs" type="checkbox"
        hint="For a classroom behind one address. Otherwise all tabs at an address have one vote; with this, one person can make a quorum." />
    <//>`;
  const columns = [
    { title: "Link", cell: LinkName },
    { title: "Made by", minor: true, cell: (each) => html`<span class="lines">${each.user}</span>` },
    { title: "Created", minor: true, cell: (each) => html`<${Ago} time=${each.created} />` },
    { title: "Expires", cell: ({ expires }) => (expires ? html`<${Ago} time=${expires} />` : html`<span class="muted">Never</span>`) },
    { ...ACTIONS, cell: (each) => html`<${Revoke} id=${each.id} onDone=${links.reload} />` },
  ];
  const empty = html`<${Empty} icon="volunteers" title="No links yet">Whoever has one can become a worker, with nothing to install.<//>`;
  return html`
    <${Page} title="Volunteers" summary="Browser tabs that run the WebAssembly jobs which allow it" actions=${actions}>
      <${Card} title="Links" flush>
        <${Loaded} from=${links}>
          ${(rows) => html`<${Table} label="Links" columns=${columns} rows=${rows.toReversed()} rowKey=${(each) => each.id} empty=${empty} />`}
        <//>
      <//>
      <${Tabs} />
    <//>`;
}

function IssuedLink({ issued: { url, expires } }) {
  const address = new URL(url);
  return html`
    <p>Share this with those who would like to help:</p>
    <${Copyable} text=${url} label="link" />
    <p class="muted">It is shown only this once, and ${expires ? `expires on ${dateTime(expires)}` : "lasts until it is revoked"}.</p>
    ${isLoopback(address) && html`
      <${Notice} tone="warning">
        Only the grid's own machine can reach it at ${address.host}. For others, run <code>idlegrid up --listen 0.0.0.0</code> there, and make another link.
      <//>`}`;
}

function LinkName({ id, expires, separate_tabs: isSeparate }) {
  return html`
    <div class="row"><code>${id}</code>${expires && new Date(expires) < Date.now() && html`<${Badge} state="warning">expired<//>`}</div>
    <div class="muted small">${isSeparate ? "A vote for each tab" : "A vote for each address"}</div>`;
}

function Revoke({ id, onDone }) {
  const revoke = async () => {
    await api.delete(path`/volunteers/links/${id}`);
    onDone();
    return `Revoked ${id}.`;
  };
  const confirm = { title: `Revoke ${id}?`, text: "Its tabs are stopped, and their jobs run again elsewhere.", verb: "Revoke" };
  return html`<${Action} class="small danger" aria-label=${`Revoke ${id}`} run=${revoke} confirm=${confirm}>Revoke<//>`;
}

function Tabs() {
  const wanted = { search: "volunteer-", constraint: IS_VOLUNTEER, order: "busiest", limit: TABS_SHOWN + 1, brief: true };
  const tabs = useLive((signal) => api.get("/workers", wanted, { signal }), [], { every: 5 });
  const hasMore = tabs.data?.length > TABS_SHOWN;
  const empty = html`<${Empty} title="No tab has been connected lately">They get only jobs that were submitted with <code>--volunteers</code>.<//>`;
  return html`
    <${Card} title="Tabs" note=${hasMore && `The ${number(TABS_SHOWN)} busiest`} actions=${hasMore && html`<a href="#/workers?search=volunteer-">Show all</a>`} flush>
      <${Loaded} from=${tabs}>${(rows) => html`<${WorkerTable} label="Tabs" rows=${rows.slice(0, TABS_SHOWN)} empty=${empty} />`}<//>
    <//>`;
}
