// The host's side of flocking: which jobs another grid may bring with a user's token.

import { api, path } from "../../lib/api.js";
import { number } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Opener } from "../../ui/dialogs.js";
import { Card } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { toast } from "../../ui/toasts.js";
import { Pager, Search, pageOf } from "./finding.js";
import { ACTIONS, SettingsDialog, limit, names, wholeNumber } from "./settings.js";
import { loadUsers } from "./users.js";

const WELCOME = { allowed: true, users: null, groups: null, requirements: null, max_running: null };

export function Guests() {
  const [query] = useQuery();
  const users = useLive(loadUsers, [], { every: 10 });
  const weight = (user) => user.running_guests + (user.guests.allowed && !termsOf(user.guests).length ? 0 : 0.5);
  const found = (users.data ?? [])
    .filter((user) => user.name.toLowerCase().includes((query.search ?? "").toLowerCase()))
    .map((user) => ({ guests: WELCOME, running_guests: 0, ...user }))
    .sort((one, other) => weight(other) - weight(one));
  const columns = [
    { title: "With the token of", cell: (user) => html`<strong class="lines">${user.name}</strong>` },
    { title: "Guests", cell: Policy },
    { title: "Running", numeric: true, minor: true, cell: (user) => number(user.running_guests) },
    { ...ACTIONS, cell: (user) => html`<${Edit} user=${user} onSaved=${users.reload} />` },
  ];
  return html`
    <${Card} title="Guests" note="Any user's token can bring another grid's jobs here. They come after this grid's own."
      actions=${html`<${Search} label="User" />`} flush>
      <${Loaded} from=${users}>
        ${() => html`
          <${Table} label="Guests" columns=${columns} rows=${pageOf(found, query)} rowKey=${(user) => user.name}
            empty=${html`<${Empty} icon="search" title="No user matches" />`} />
          <${Pager} total=${found.length} />`}
      <//>
    <//>`;
}

function termsOf({ users, groups, requirements, max_running: most }) {
  return [
    users && `the jobs of ${users.join(", ") || "nobody"}`,
    groups && `on ${groups.join(", ") || "no group"}`,
    requirements && `where ${requirements}`,
    most !== null && `${number(most)} at once`,
  ].filter(Boolean);
}

function Policy({ guests }) {
  if (!guests.allowed) return html`<${Badge} state="bad">denied<//>`;
  const terms = termsOf(guests).join("; ");
  return html`<${Badge} state="good">allowed<//>${terms && html`<div class="muted small lines">Only ${terms}</div>`}`;
}

function Edit({ user: { name, guests }, onSaved }) {
  const save = async (changes) => {
    await api.patch(path`/users/${name}`, { guests: changes });
    onSaved();
    toast(`Saved the guests of ${name}.`);
  };
  const dialog = (close) => html`<${SettingsDialog} title=${`Guests of ${name}`} settings=${settingsOf(guests)} onSave=${save} onClose=${close} />`;
  return html`<${Opener} class="small" aria-label=${`Edit the guests of ${name}`} dialog=${dialog}>Edit<//>`;
}

function settingsOf({ allowed, users, groups, requirements, max_running: most }) {
  const list = (given) => ({ text: given ? given.join(", ") || "none" : "", parse: (text) => (text ? names(text) : null) });
  return [
    {
      name: "allowed", label: "Guests", options: [["true", "Allowed"], ["false", "Denied"]], hint: "Denying evicts those that are running",
      text: String(allowed), parse: (text) => text === "true",
    },
    { name: "max_running", label: "Most jobs at once", placeholder: "No limit", hint: "With this user's own", text: String(most ?? ""), parse: limit(wholeNumber) },
    { name: "users", label: "Users of the other grid", placeholder: "Everyone", hint: "With commas between them", ...list(users) },
    { name: "groups", label: "Groups of workers", placeholder: "All workers", hint: "With commas between them", ...list(groups) },
    { name: "requirements", label: "Requirements", class: "mono", placeholder: "None", hint: "A ClassAd expression that their workers must meet", text: requirements ?? "", parse: limit() },
  ];
}
