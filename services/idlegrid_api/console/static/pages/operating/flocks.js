import { api, path } from "../../lib/api.js";
import { number, sentence } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { link } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Action, Dialog, Opener } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";
import { Icon } from "../../ui/icon.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { toast } from "../../ui/toasts.js";
import { Guests } from "./guests.js";
import { ACTIONS, names } from "./settings.js";

export default function Flocks() {
  const flocks = useLive((signal) => api.get("/flocks", {}, { signal }), [], { every: 3 });
  const add = (close) => html`<${FlockDialog} taken=${flocks.data?.map((flock) => flock.name)} onSaved=${flocks.reload} onClose=${close} />`;
  const columns = [
    { title: "Flock", cell: Name },
    { title: "State", cell: State },
    { title: "Takes the jobs of", minor: true, cell: ({ users }) => html`<span class="lines">${users?.join(", ") ?? "Everyone"}</span>` },
    { title: "Running", numeric: true, minor: true, cell: (flock) => number(flock.running) },
    { ...ACTIONS, cell: (flock) => html`<${Actions} flock=${flock} onChange=${flocks.reload} />` },
  ];
  const empty = html`<${Empty} icon="flocks" title="No flocks yet">Ask another grid's administrator for its address and a user's token.<//>`;
  return html`
    <${Page} title="Flocks" summary="Jobs that run in other grids, and theirs that run here"
      actions=${html`<${Opener} class="primary" dialog=${add}><${Icon} name="add" />Add a flock<//>`}>
      <${Card} title="Other grids" note="Jobs that cannot start here may run in these" flush>
        <${Loaded} from=${flocks}>
          ${(rows) => html`<${Table} label="Flocks" columns=${columns} rows=${rows} rowKey=${(flock) => flock.name} empty=${empty} />`}
        <//>
      <//>
      <${Guests} />
    <//>`;
}

function Name({ name, url, host_user: user }) {
  return html`
    <a class="lines" href=${link`/workers/${name}`}>${name}</a>
    <div class="muted small lines">${url}, as ${user}</div>`;
}

function State({ state, message }) {
  return html`<${Badge} state=${state} />${message && html`<div class="muted small lines">${sentence(message)}</div>`}`;
}

function Actions({ flock, onChange }) {
  const { name } = flock;
  const remove = async () => {
    await api.delete(path`/flocks/${name}`);
    onChange();
    return `Removed ${name}.`;
  };
  const confirm = { title: `Remove ${name}?`, text: "The jobs that are there are evicted, and queued here again.", verb: "Remove" };
  const edit = (close) => html`<${FlockDialog} flock=${flock} onSaved=${onChange} onClose=${close} />`;
  return html`
    <div class="buttons">
      <${Action} class="small danger" aria-label=${`Remove ${name}`} run=${remove} confirm=${confirm}>Remove<//>
      <${Opener} class="small" aria-label=${`Edit ${name}`} dialog=${edit}>Edit<//>
    </div>`;
}

/** With no `flock`, it adds one. */
function FlockDialog({ flock, taken = [], onSaved, onClose }) {
  const save = async (fields) => {
    const name = flock?.name ?? fields.name.trim();
    if (taken.includes(name)) throw new Error(`there is a flock ${name} already; edit that, or choose another name`);
    const users = fields.users.trim() ? names(fields.users) : null;
    await api.put(path`/flocks/${name}`, { url: fields.url.trim(), token: fields.token.trim(), users, plain_http: Boolean(fields.plain_http) });
    onSaved();
    toast(`Jobs may now run in ${name}.`);
    onClose();
  };
  return html`
    <${Dialog} title=${flock ? `Edit ${flock.name}` : "Add a flock"} onClose=${onClose}>
      <${Form} verb=${flock ? "Save" : "Add"} onSubmit=${save} onCancel=${onClose}>
        ${!flock && html`
          <${Field} label="Name" name="name" required pattern=${String.raw`\s*[A-Za-z][\w.\-]{0,63}\s*`}
            hint="A letter, then letters, digits and _ . - It is listed among the workers." />`}
        <${Field} label="Address" name="url" required defaultValue=${flock?.url} placeholder="https://grid.example.org" />
        <${Field} label="Token" name="token" type="password" required hint="Of a user of that grid. It is tried first, and never shown again." />
        <${Field} label="Only the jobs of" name="users" defaultValue=${flock?.users?.join(", ")} placeholder="Everyone"
          hint="Users of this grid, with commas between them. That grid's administrators can read their jobs." />
        <${Field} label="Accept plain HTTP" name="plain_http" type="checkbox" defaultChecked=${flock?.plain_http}
          hint="The token and the jobs then travel unencrypted." />
      <//>
    <//>`;
}
