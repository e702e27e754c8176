import { api, path, queryText } from "../../lib/api.js";
import { counted, number } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { forgetToken, useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action, Opener } from "../../ui/dialogs.js";
import { Field } from "../../ui/forms.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Table } from "../../ui/table.js";
import { Pager, Search, pageOf } from "./finding.js";
import { Expiry, Issuer } from "./issuing.js";
import { ACTIONS } from "./settings.js";
import { DefaultQuotas, UserEditor, limitsOf } from "./user_settings.js";

const BOOTSTRAP_USER = "admin";
const NEWCOMER = { weight: 1, max_running: null, groups: [], max_queued: "default", max_stored: "default", max_reserved: "default", usage: 0, running: 0, queued: 0 };

export default function Users() {
  const users = useLive(loadUsers, [], { every: 10 });
  const add = ({ name, admin, expires }) => api.post("/users", { name: name.trim(), admin: Boolean(admin), expires });
  const actions = html`
    <${Issuer} title="Add a user" verb="Add" issue=${add} onIssued=${users.reload}>
      <${Field} label="Name" name="name" required maxlength="64" pattern=${String.raw`\s*[A-Za-z0-9][\w.@\-]*\s*`}
        hint="Letters and digits, and after the first also _ . @ and -" />
      <${Expiry} label="Their first token expires" />
      <${Field} label="Administrator" name="admin" type="checkbox" hint="May read and change everything." />
    <//>`;
  return html`
    <${Page} title="Users" summary="Who may run work, and how much of the grid each gets" actions=${actions}>
      <${Loaded} from=${users}>${(all) => html`<${List} users=${all} onChange=${users.reload} />`}<//>
      <${DefaultQuotas} />
    <//>`;
}

/** The grid has no list of users as such: one has a token, or jobs, or settings. */
export async function loadUsers(signal) {
  const [listed, tokens] = await Promise.all(["/users", "/tokens"].map((address) => api.get(address, {}, { signal })));
  const held = Map.groupBy(tokens.filter((token) => token.role !== "worker"), (token) => token.user);
  const known = new Map(listed.map((user) => [user.name, user]));
  return [...new Set([BOOTSTRAP_USER, ...known.keys(), ...held.keys()])]
    .sort((one, other) => one.localeCompare(other))
    .map((name) => ({ ...NEWCOMER, ...known.get(name), name, tokens: held.get(name) ?? [] }));
}

function List({ users, onChange }) {
  const [query] = useQuery();
  const search = (query.search ?? "").toLowerCase();
  const found = users.filter((user) => [user.name, ...user.groups].join(" ").toLowerCase().includes(search));
  const columns = [
    { title: "User", cell: Name },
    { title: "Groups", minor: true, cell: (user) => user.groups.join(", ") },
    { title: "Limits", minor: true, class: "muted", cell: (user) => limitsOf(user).join(", ") },
    { title: "Weight", numeric: true, minor: true, cell: (user) => number(user.weight, 3) },
    { title: "Recent CPUs", numeric: true, minor: true, cell: (user) => number(user.usage, 1) },
    { title: "Running", numeric: true, cell: (user) => number(user.running) },
    { title: "Queued", numeric: true, minor: true, cell: (user) => number(user.queued) },
    { ...ACTIONS, cell: (user) => html`<${Actions} user=${user} onChange=${onChange} />` },
  ];
  return html`
    <${Card} title=${counted(found.length, "user")} actions=${html`<${Search} label="Name or group" />`} flush>
      <${Table} label="Users" columns=${columns} rows=${pageOf(found, query)} rowKey=${(user) => user.name}
        empty=${html`<${Empty} icon="search" title="No user matches" />`} />
      <${Pager} total=${found.length} />
    <//>`;
}

function Name({ name, tokens }) {
  const isAdmin = name === BOOTSTRAP_USER || tokens.some((token) => token.role === "admin");
  return html`
    <strong class="lines">${name}</strong>
    <div class="muted small">
      ${isAdmin && "Administrator"}${isAdmin && tokens.length > 0 && " · "}
      ${tokens.length > 0 ? html`<a href=${`#/tokens${queryText({ search: name })}`}>${counted(tokens.length, "token")}</a>` : !isAdmin && "No token"}
    </div>`;
}

function Actions({ user, onChange }) {
  const { name, tokens } = user;
  const isSelf = useIdentity().user === name;
  const remove = async () => {
    await api.delete(path`/users/${name}`);
    if (isSelf) forgetToken();
    else onChange();
    return `Removed ${name}.`;
  };
  const text = `All their tokens are revoked, and they leave all groups. Their jobs go on and their things stay: whoever is given this name next gets them.`;
  const confirm = { title: `Remove ${name}?`, text: isSelf ? `${text} You will be signed out.` : text, verb: "Remove" };
  const edit = (close) => html`<${UserEditor} user=${user} onSaved=${onChange} onClose=${close} />`;
  return html`
    <div class="buttons">
      ${name !== BOOTSTRAP_USER && tokens.length > 0 && html`
        <${Action} class="small danger" aria-label=${`Remove ${name}`} run=${remove} confirm=${confirm}>Remove<//>`}
      <${Opener} class="small" aria-label=${`Edit ${name}`} dialog=${edit}>Edit<//>
    </div>`;
}
