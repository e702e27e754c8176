import { api, path, queryText } from "../../lib/api.js";
import { counted, size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action, Opener } from "../../ui/dialogs.js";
import { Field } from "../../ui/forms.js";
import { Icon } from "../../ui/icon.js";
import { Card, Facts, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { toast } from "../../ui/toasts.js";
import { DefaultPrices, priceFacts, priceSettings, usePrices, withPrices } from "./prices.js";
import { SettingsDialog, limit, names } from "./settings.js";
import { loadUsers } from "./users.js";

const NO_POLICY = { administrators: [], hours: null, time_zone: "UTC", disk: null, allowed: null, preferred: [], prices: null };

export default function Groups() {
  const { isAdmin } = useIdentity();
  const groups = useLive((signal) => api.get("/groups", {}, { signal }), [], { every: 10 });
  const prices = usePrices();
  const usual = prices.data?.default;
  const create = (close) => html`<${Editor} group=${NO_POLICY} usual=${usual} others=${groups.data} onSaved=${groups.reload} onClose=${close} />`;
  const empty = html`
    <div class="card">
      <${Empty} icon="groups" title="No groups yet">
        A group gives a lab's or a department's machines their own hours, prices, users and administrators.
      <//>
    </div>`;
  return html`
    <${Page} title="Groups" summary="Workers that share a policy: when they may be used, by whom and at what price"
      actions=${isAdmin && groups.data && html`<${Opener} class="primary" dialog=${create}><${Icon} name="add" />New group<//>`}>
      <${Loaded} from=${groups}>
        ${(all) => (all.length ? all.map((group) => html`<${Group} key=${group.name} group=${group} usual=${usual} onChange=${groups.reload} />`) : empty)}
      <//>
      <${DefaultPrices} from=${prices} />
    <//>`;
}

function Group({ group, usual, onChange }) {
  const { isAdmin, user } = useIdentity();
  const edit = (close) => html`<${Editor} group=${group} usual=${usual} onSaved=${onChange} onClose=${close} />`;
  const hasPolicy = Object.entries(NO_POLICY).some(([key, value]) => JSON.stringify(group[key]) !== JSON.stringify(value));
  const actions = html`
    <${Badge} state=${group.open ? "good" : "paused"}>${group.open ? "open now" : "closed now"}<//>
    ${(isAdmin || group.administrators.includes(user)) && html`<${Opener} class="small" aria-label=${`Edit ${group.name}`} dialog=${edit}>Edit<//>`}
    ${isAdmin && (hasPolicy || !group.workers) && html`<${Remove} name=${group.name} onDone=${onChange} />`}`;
  const facts = [
    ["Hours", group.hours ?? "Always"],
    ["Time zone", group.time_zone],
    ["Disk on each worker", group.disk === null ? "No limit" : size(group.disk)],
    ["May be used by", group.allowed === null ? "Everyone" : group.allowed.join(", ") || "Nobody"],
    ["Who comes first", group.preferred.join(", ") || "Nobody"],
    ["Administrators", group.administrators.join(", ") || "Only the grid's"],
    ...(group.prices ? priceFacts(group.prices) : [["Prices", "The default"]]),
  ];
  const workers = html`<a href=${`#/workers${queryText({ group: group.name })}`}>${counted(group.workers, "worker")} connected</a>`;
  return html`<${Card} title=${group.name} note=${workers} actions=${actions}><${Facts} of=${facts} /><//>`;
}

function Remove({ name, onDone }) {
  const remove = async () => {
    await api.delete(path`/groups/${name}`);
    onDone();
    return `Removed ${name}.`;
  };
  const confirm = { title: `Remove ${name}?`, text: "Its policy is forgotten, so anyone may use its workers at any time, at the default prices.", verb: "Remove" };
  return html`<${Action} class="small danger" aria-label=${`Remove ${name}`} run=${remove} confirm=${confirm}>Remove<//>`;
}

function Editor({ group, usual, others, onSaved, onClose }) {
  const { isAdmin } = useIdentity();
  const save = async (changes, fields) => {
    const name = group.name ?? fields.name.trim();
    if (others?.some((each) => each.name === name)) throw new Error(`there is a group ${name} already`);
    await api.patch(path`/groups/${name}`, withPrices(changes, fields, usual));
    onSaved();
    toast(`Saved ${name}.`);
    // Only an administrator sees the other users.
    if (isAdmin) warnOfStrangers(changes).catch(() => {});
  };
  const settings = [...settingsOf(group), ...priceSettings(group.prices, usual)].filter(({ name }) => isAdmin || name !== "administrators");
  return html`
    <${SettingsDialog} title=${group.name ? `Edit ${group.name}` : "New group"} settings=${settings} onSave=${save} onClose=${onClose}>
      ${!group.name && html`
        <${Field} label="Name" name="name" required maxlength="64" pattern=${String.raw`\s*[a-z0-9][a-z0-9_.\-]*\s*`}
          hint="Small letters and digits, and after the first also _ . and -" />`}
      <datalist id="time-zones">${Intl.supportedValuesOf("timeZone").map((zone) => html`<option value=${zone} />`)}</datalist>
    <//>`;
}

async function warnOfStrangers({ allowed, preferred = [], administrators = [] }) {
  const users = await loadUsers();
  const empty = [...new Set([...(allowed ?? []), ...preferred])].filter((name) => !users.some((user) => user.groups.includes(name)));
  const unknown = administrators.filter((name) => !users.some((user) => user.name === name));
  if (empty.length) toast(`No user belongs to ${empty.join(" or ")} yet. Put users in groups under Users.`, "warning");
  if (unknown.length) toast(`There is no user ${unknown.join(" or ")} yet.`, "warning");
}

function settingsOf({ hours, time_zone: zone, disk, allowed, preferred, administrators }) {
  return [
    {
      name: "hours", label: "Hours", placeholder: "Always", hint: "Such as mon-fri 18:00-08:00, sat-sun; or never",
      text: hours ?? "", parse: (text) => (/^(always)?$/i.test(text) ? null : text),
    },
    {
      name: "time_zone", label: "Time zone", list: "time-zones", hint: "That of the hours, such as Europe/Berlin",
      text: zone, parse: (text) => text || "UTC",
    },
    {
      name: "allowed", label: "May be used by", placeholder: "Everyone", hint: "Groups of users, with commas between them",
      text: allowed === null ? "" : allowed.join(", ") || "none", parse: (text) => (/^(everyone)?$/i.test(text) ? null : names(text)),
    },
    {
      name: "preferred", label: "Who comes first", placeholder: "Nobody", hint: "Groups of users, in order",
      text: preferred.join(", "), parse: names,
    },
    {
      name: "disk", label: "Disk on each worker", placeholder: "No limit", hint: "What the grid may use, such as 50G",
      text: disk === null ? "" : size(disk), parse: limit(),
    },
    {
      name: "administrators", label: "Administrators", placeholder: "Only the grid's", hint: "Users who may set this policy, and add and drain its machines",
      text: administrators.join(", "), parse: names,
    },
  ];
}
