import { api, path } from "../../lib/api.js";
import { counted } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { forgetToken, useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Field } from "../../ui/forms.js";
import { Card, Choice, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Ago } from "../../ui/texts.js";
import { Pager, Search, pageOf } from "./finding.js";
import { AddWorker, Expiry, Issuer } from "./issuing.js";
import { ACTIONS } from "./settings.js";
import { loadUsers } from "./users.js";

const SORTS = [[undefined, "All"], ["standard", "People"], ["browser", "Browsers"], ["worker", "Workers"]];

export default function Tokens() {
  const { isAdmin } = useIdentity();
  const tokens = useLive((signal) => api.get("/tokens", {}, { signal }), [], { every: 15 });
  const issue = (fields) => api.post("/tokens", fields);
  const actions = html`
    <${AddWorker} onIssued=${tokens.reload} primary=${false} />
    ${isAdmin && html`
      <${Issuer} title="New token" verb="Create" issue=${issue} onIssued=${tokens.reload}>
        <${UserField} />
        <${Field} label="Role" name="role" options=${[["user", "User"], ["admin", "Administrator"]]} />
        <${Expiry} />
      <//>`}`;
  return html`
    <${Page} title="Tokens" actions=${actions}
      summary=${isAdmin ? "What lets people, browsers and new machines in" : "What lets you and your browsers in. An administrator makes more."}>
      <${Loaded} from=${tokens}>${(all) => html`<${List} tokens=${all} onChange=${tokens.reload} />`}<//>
    <//>`;
}

function UserField() {
  const { user } = useIdentity();
  const { data: users = [{ name: user }] } = useLive(loadUsers, []);
  return html`<${Field} label="User" name="user" options=${users.map(({ name }) => [name, name])} defaultValue=${user} hint="Add a new one under Users." />`;
}

function sortOf({ role, parent }) {
  if (role === "worker") return "worker";
  return parent ? "browser" : "standard";
}

function List({ tokens, onChange }) {
  const [query, changeQuery] = useQuery();
  const search = (query.search ?? "").toLowerCase();
  const found = tokens.toReversed().filter((token) =>
    [undefined, sortOf(token)].includes(query.show) && `${token.id} ${token.user} ${token.group ?? ""}`.toLowerCase().includes(search));
  const columns = [
    { title: "Token", cell: (token) => html`<${Name} token=${token} />` },
    { title: "User", cell: (token) => html`<span class="lines">${token.user}</span>` },
    { title: "Created", minor: true, cell: (token) => html`<${Ago} time=${token.created} />` },
    { title: "Expires", minor: true, cell: ({ expires }) => (expires ? html`<${Ago} time=${expires} />` : html`<span class="muted">Never</span>`) },
    { ...ACTIONS, cell: (token) => html`<${Revoke} token=${token} among=${tokens} onDone=${onChange} />` },
  ];
  const filters = html`
    <${Search} label="User, group or id" />
    <${Choice} label="Show" options=${SORTS} value=${query.show} onChange=${(show) => changeQuery({ show, page: null })} />`;
  return html`
    <${Card} title=${counted(found.length, "token")} actions=${filters} flush>
      <${Table} label="Tokens" columns=${columns} rows=${pageOf(found, query)} rowKey=${(token) => token.id}
        empty=${html`<${Empty} icon="tokens" title="No tokens to show">The bootstrap token is a setting, and is not listed.<//>`} />
      <${Pager} total=${found.length} />
    <//>`;
}

function Name({ token }) {
  const { token_id: own } = useIdentity();
  return html`
    <div class="row">
      <code>${token.id}</code>
      ${token.id === own && html`<${Badge} state="info">this browser<//>`}
      ${token.expires && new Date(token.expires) < Date.now() && html`<${Badge} state="warning">expired<//>`}
    </div>
    <div class="muted small lines">${purposeOf(token)}</div>`;
}

function purposeOf({ role, kind, parent, group, replaces }) {
  if (kind === "volunteers") return "A link for volunteers";
  if (role === "worker") return `Joins machines${group ? ` to ${group}` : ""}${replaces ? ", and may replace others" : ""}`;
  if (!parent) return role === "admin" ? "Administrator" : "User";
  return `${kind === "ticket" ? "Unused link" : "Browser"}, from ${parent.replace("bootstrap_token", "the bootstrap token")}`;
}

function effectOfRevoking({ role, kind, user }) {
  if (kind === "volunteers") return "Its tabs are stopped, and their jobs run again elsewhere.";
  return role === "worker" ? "No more machines can join with it. Those that have joined stay." : `It stops working at once for ${user}.`;
}

function Revoke({ token, among, onDone }) {
  const { token_id: own } = useIdentity();
  const ending = among.filter((each) => each === token || each.parent === token.id);
  const endsOwn = ending.some((each) => each.id === own);
  const browsers = ending.filter((each) => each !== token && each.kind === "browser").length;
  const text = [
    effectOfRevoking(token),
    browsers > 0 && `That signs ${counted(browsers, "browser")} out.`,
    endsOwn && "You will be signed out here.",
  ];
  const revoke = async () => {
    await api.delete(path`/tokens/${token.id}`);
    if (endsOwn) forgetToken();
    else onDone();
    return `Revoked ${token.id}.`;
  };
  const confirm = { title: `Revoke ${token.id}?`, text: text.filter(Boolean).join(" "), verb: "Revoke" };
  return html`<${Action} class="small danger" aria-label=${`Revoke ${token.id}`} run=${revoke} confirm=${confirm}>Revoke<//>`;
}
