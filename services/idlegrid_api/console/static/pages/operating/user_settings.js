// A user's share and quotas, and the quotas of those who have none of their own.

import { api, path } from "../../lib/api.js";
import { counted, number, size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Opener } from "../../ui/dialogs.js";
import { Card, Facts } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { toast } from "../../ui/toasts.js";
import { SettingsDialog, limit, names, wholeNumber } from "./settings.js";

const QUOTAS = [
  { name: "max_queued", label: "Most queued jobs", show: number, parse: wholeNumber, example: "100000", noun: "queued" },
  { name: "max_stored", label: "Most stored", show: size, parse: String, example: "200G", noun: "stored" },
];

export function limitsOf(user) {
  const own = QUOTAS.filter(({ name }) => user[name] !== "default");
  return [
    ...(user.max_running === null ? [] : [`${number(user.max_running)} running`]),
    ...own.map(({ name, show, noun }) => `${user[name] === null ? "any amount" : show(user[name])} ${noun}`),
    ...(user.max_reserved === "default" ? [] : [`${user.max_reserved ?? "any amount"} reserved`]),
  ];
}

export function UserEditor({ user, onSaved, onClose }) {
  const { data: use } = useLive((signal) => api.get(path`/users/${user.name}/quota`, {}, { signal }), [user.name]);
  const save = async (changes) => {
    await api.patch(path`/users/${user.name}`, changes);
    onSaved();
    toast(`Saved ${user.name}.`);
  };
  return html`
    <${SettingsDialog} title=${`Edit ${user.name}`} settings=${settingsOf(user)} onSave=${save} onClose=${onClose}>
      <p class="muted">${use ? `They have ${counted(use.queued, "job")} yet to end, and ${size(use.stored)} stored.` : "\u00a0"}</p>
    <//>`;
}

function settingsOf(user) {
  const quotas = QUOTAS.map(({ name, label, show, parse, example }) => ({
    name, label, placeholder: "The default", hint: `Such as ${example}, or none for no limit`,
    text: user[name] === "default" ? "" : user[name] === null ? "none" : show(user[name]),
    parse: (text) => (/^(default)?$/i.test(text) ? "default" : limit(parse)(text)),
  }));
  return [
    {
      name: "weight", label: "Weight", type: "number", min: 0.001, max: 1e6, step: "any", required: true,
      hint: "Twice the weight gets twice the share", text: String(user.weight), parse: Number,
    },
    {
      name: "max_running", label: "Most jobs at once", placeholder: "No limit",
      text: String(user.max_running ?? ""), parse: limit(wholeNumber),
    },
    ...quotas,
    {
      name: "max_reserved", label: "Most CPUs reserved", placeholder: "The default", hint: "At any one time: such as 64, 50% of the grid, or none for no limit",
      text: user.max_reserved === "default" ? "" : String(user.max_reserved ?? "none"),
      parse: (text) => (/^(default)?$/i.test(text) ? "default" : limit(text.endsWith("%") ? String : wholeNumber)(text)),
    },
    {
      name: "groups", label: "Groups of users", placeholder: "None", hint: "For sharing and for groups' policies, with commas between them",
      text: user.groups.join(", "), parse: names,
    },
  ];
}

export function DefaultQuotas() {
  const quota = useLive((signal) => api.get("/quota", {}, { signal }), [], { every: 60 });
  const settings = quota.data && QUOTAS.map(({ name, label, show, parse, example }) => ({
    name, label, placeholder: "No limit", hint: `Such as ${example}`,
    text: quota.data[name] === null ? "" : show(quota.data[name]), parse: limit(parse),
  }));
  const save = (changes) => api.patch("/quota", changes).then(quota.reload);
  const edit = (close) => html`<${SettingsDialog} title="Default quotas" settings=${settings} onSave=${save} onClose=${close} />`;
  return html`
    <${Card} title="Default quotas" note="For every user who has none of their own"
      actions=${settings && html`<${Opener} class="small" aria-label="Edit the default quotas" dialog=${edit}>Edit<//>`}>
      <${Loaded} from=${quota}>${() => html`<${Facts} of=${settings.map(({ label, text }) => [label, text || "No limit"])} />`}<//>
    <//>`;
}
