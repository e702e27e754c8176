// Making a token, and showing it once with the command that takes it.

import { api } from "../../lib/api.js";
import { dateTime } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useIdentity } from "../../lib/session.js";
import { html, useLayoutEffect, useRef, useState } from "../../lib/view.js";
import { Dialog, Opener } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";
import { Icon } from "../../ui/icon.js";
import { Choice } from "../../ui/layout.js";
import { Notice } from "../../ui/notices.js";
import { Copyable } from "../../ui/texts.js";

const LIVES = [["1h", "In an hour"], ["1d", "In a day"], ["7d", "In a week"], ["30d", "In 30 days"], ["365d", "In a year"], ["", "Never"]];

export function Expiry({ defaultValue = "", label = "Expires", hint }) {
  return html`<${Field} label=${label} name="expires" options=${LIVES} defaultValue=${defaultValue} hint=${hint} />`;
}

/** A button for a dialog whose children are a form's fields. `issue(fields)` gives what the component `shown` is to show. */
export function Issuer({ primary = true, ...rest }) {
  const dialog = (onClose) => html`<${IssuingDialog} ...${rest} onClose=${onClose} />`;
  return html`<${Opener} class=${primary ? "primary" : ""} dialog=${dialog}><${Icon} name="add" />${rest.title}<//>`;
}

function IssuingDialog({ title, verb, issue, shown = IssuedToken, onIssued, onClose, children }) {
  const [issued, setIssued] = useState(null);
  const submit = async (fields) => {
    setIssued(await issue({ ...fields, expires: fields.expires || null }));
    onIssued?.();
  };
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      ${issued
        ? html`<${Issued} onClose=${onClose}><${shown} issued=${issued} /><//>`
        : html`<${Form} label=${title} verb=${verb} onSubmit=${submit} onCancel=${onClose}>${children}<//>`}
    <//>`;
}

function Issued({ onClose, children }) {
  const frame = useRef();
  useLayoutEffect(() => frame.current.querySelector(".copyable button").focus(), []);
  return html`
    <div class="stack" ref=${frame}>
      ${children}
      <div class="row form-actions"><button type="button" class="primary" onClick=${onClose}>Done</button></div>
    </div>`;
}

export function isLoopback({ hostname }) {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname);
}

function IssuedToken({ issued }) {
  const address = addressIn(issued.token) ?? new URL(location.origin);
  const flag = address.protocol === "http:" && !isLoopback(address) ? " --plain-http" : "";
  return html`
    ${issued.role === "worker"
      ? html`<${JoinCommand} token=${issued.token} flag=${flag} />`
      : html`
        <p>Give this token to <strong>${issued.user}</strong>, who can paste it into the console:</p>
        <${Copyable} text=${issued.token} label="token" />
        <p>In a terminal, this asks for it:</p>
        <${Copyable} text=${`idlegrid login ${address.origin}${flag}`} />
        <${LackOfWorkers} user=${issued.user} />`}
    <p class="muted">The token is shown only this once. It ${issued.expires ? `expires on ${dateTime(issued.expires)}` : "lasts until it is revoked"}.</p>
    ${isLoopback(address) && html`
      <${Notice} tone="warning">
        Only the grid's own machine can reach it at ${address.host}. For others, run <code>idlegrid up --listen 0.0.0.0</code> there, and make another token.
      <//>`}`;
}

function LackOfWorkers({ user }) {
  const { data: workers } = useLive((signal) => api.get("/workers", { brief: true }, { signal }), []);
  const takesJobs = (worker) => worker.state !== "offline" && [null, user].includes(worker.only_user);
  return workers && !workers.some(takesJobs) && html`
    <${Notice} tone="warning">
      No connected worker takes ${user}'s jobs; those that <code>idlegrid up</code> starts take only their owner's. Add one under Workers.
    <//>`;
}

function addressIn(token) {
  const encoded = token.split(".")[1];
  return encoded && new URL(atob(encoded.replaceAll("-", "+").replaceAll("_", "/")));
}

function JoinCommand({ token, flag }) {
  const [policy, setPolicy] = useState("desktop");
  const [verb, setVerb] = useState("start");
  return html`
    <p>Run this on each machine, where idlegrid is installed:</p>
    <div class="row">
      <${Choice} label="When jobs run" options=${[["desktop", "While idle"], ["dedicated", "At any time"]]} value=${policy} onChange=${setPolicy} />
      <${Choice} label="How it starts" options=${[["start", "In a terminal"], ["install", "At boot"]]} value=${verb} onChange=${setVerb} />
    </div>
    <${Copyable} text=${`idlegrid worker ${verb} --policy ${policy}${flag} --join ${token}`} />`;
}

export function AddWorker({ group, onIssued, primary }) {
  const { isAdmin, administers } = useIdentity();
  const issue = ({ group, expires, replaces }) => api.post("/tokens", { role: "worker", group: group || null, expires, replaces: Boolean(replaces) });
  return (isAdmin || administers.length > 0) && html`
    <${Issuer} title="Add a worker" verb="Make the command" issue=${issue} onIssued=${onIssued} primary=${primary}>
      <p class="muted">This makes a join token, which serves any number of machines.</p>
      <${GroupField} chosen=${group} />
      <${Expiry} defaultValue="1d" hint="Machines that have joined by then stay." />
      <${Field} label="It may replace machines of the same name" name="replaces" type="checkbox" hint="For PCs that are reinstalled." />
    <//>`;
}

function GroupField({ chosen }) {
  const { isAdmin, administers } = useIdentity();
  const groups = useLive(async (signal) => (isAdmin ? api.get("/groups", {}, { signal }) : []), []);
  const known = isAdmin ? (groups.data ?? []).map((each) => each.name) : administers;
  const options = [...(isAdmin ? [["", "None"]] : []), ...known.map((name) => [name, name])];
  return html`<${Field} label="Group" name="group" options=${options} defaultValue=${chosen} hint="Its machines follow that group's policy." />`;
}
