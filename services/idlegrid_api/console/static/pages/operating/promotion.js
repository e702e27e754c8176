// A worker as the master of a grid of its own.

import { api, path, queryText } from "../../lib/api.js";
import { number, sentence } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action, Dialog, Opener } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";
import { Card, Facts } from "../../ui/layout.js";
import { Empty, Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Ago } from "../../ui/texts.js";
import { toast } from "../../ui/toasts.js";
import { WorkerTable } from "./workers.js";

const RECRUITS_SHOWN = 20;

export function PromoteOrDemote({ worker: { name, state, promotion, attributes }, onDone }) {
  if (!useIdentity().isAdmin) return null;
  if (promotion) return promotion.state !== "ending" && html`<${Demote} name=${name} onDone=${onDone} />`;
  const dialog = (close) => html`<${Promote} name=${name} onDone=${onDone} onClose=${close} />`;
  return attributes.AllowsPromotion === true && state !== "offline" && html`<${Opener} dialog=${dialog}>Promote<//>`;
}

function Promote({ name, onDone, onClose }) {
  const promote = async ({ recruit }) => {
    await api.post(path`/workers/${name}/promote`, { recruit: recruit.trim() || null });
    onDone();
    toast(`Promoting ${name}.`);
    onClose();
  };
  return html`
    <${Dialog} title=${`Promote ${name}?`} onClose=${onClose}>
      <${Form} verb="Promote" onSubmit=${promote} onCancel=${onClose}>
        <p>It starts a grid of its own, takes work in batches, and keeps the shared inputs for the workers near it.</p>
        <${Field} label="Workers to recruit" name="recruit" class="mono" placeholder="Those on its subnet"
          hint="A ClassAd expression. They must be in its group, and their owners must allow it." />
      <//>
    <//>`;
}

function Demote({ name, onDone }) {
  const demote = async () => {
    await api.post(path`/workers/${name}/demote`);
    onDone();
    return `Demoted ${name}.`;
  };
  const confirm = { title: `Demote ${name}?`, text: "Its grid ends. Its jobs and its recruits go back to its parent.", verb: "Demote" };
  return html`<${Action} class="danger" run=${demote} confirm=${confirm}>Demote<//>`;
}

export function Promotion({ worker: { name, promotion } }) {
  const facts = [
    ["State", html`<${Badge} state=${promotion.state} />`],
    ["Jobs taken", number(promotion.jobs)],
    ["Recruits", number(promotion.recruits)],
    ["It recruits", promotion.recruit ? html`<code class="lines">${promotion.recruit}</code>` : "Those on its subnet"],
    ["Promoted", html`<${Ago} time=${promotion.since} /> by ${promotion.by}`],
  ];
  return html`
    <${Card} title="Its own grid">
      <div class="stack">
        ${promotion.message && html`<${Notice} tone=${promotion.state === "failed" ? "warning" : "info"}><span class="lines">${sentence(promotion.message)}</span><//>`}
        <${Facts} of=${facts} />
      </div>
    <//>
    <${Recruits} master=${name} count=${promotion.recruits} />`;
}

function Recruits({ master, count }) {
  const recruits = useLive((signal) => api.get("/workers", { master, limit: RECRUITS_SHOWN, brief: true }, { signal }), [master], { every: 3 });
  const more = count > RECRUITS_SHOWN && html`<a href=${`#/workers${queryText({ master })}`}>Show all ${number(count)}</a>`;
  const empty = html`<${Empty} title="No recruits yet">Workers finish the jobs that they have before they move.<//>`;
  return html`
    <${Card} title="Recruits" actions=${more} flush>
      <${Loaded} from=${recruits}>${(rows) => html`<${WorkerTable} label="Recruits" rows=${rows} empty=${empty} />`}<//>
    <//>`;
}
