import { download } from "../../lib/downloads.js";
import { counted, size } from "../../lib/format.js";
import { html, useState } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Icon } from "../../ui/icon.js";
import { Card } from "../../ui/layout.js";
import { Table } from "../../ui/table.js";
import { Copyable } from "../../ui/texts.js";

const LISTED = 100;

export function Outputs({ job, attempt, application }) {
  return html`
    ${attempt.outputs.length > 0 && html`<${Files} job=${job} files=${attempt.outputs} application=${application} />`}
    ${attempt.result && html`<${Card} title="Result" note="Its result.json"><pre class="log">${JSON.stringify(attempt.result, null, 2)}</pre><//>`}`;
}

function Files({ job, files, application }) {
  const [wanted, setWanted] = useState("");
  const matching = files.filter((file) => file.path.includes(wanted));
  const button = (file) => html`
    <${Action} class="small" aria-label=${`Download ${file.path}`} run=${() => download(file, application)}>
      <${Icon} name="download" /><span class="minor">Download</span>
    <//>`;
  const columns = [
    { title: "File", cell: (file) => html`<span class="mono lines">${file.path}</span>` },
    { title: "Size", numeric: true, cell: (file) => size(file.size) },
    ...(job.encrypted ? [] : [{ title: html`<span class="unseen">Download</span>`, class: "actions", cell: button }]),
  ];
  const search = files.length > LISTED && html`
    <input type="search" aria-label="Find an output" placeholder="Find a file" onInput=${(event) => setWanted(event.currentTarget.value)} />`;
  const note = `${counted(matching.length, "file")}${matching.length > LISTED ? `, of which the first ${LISTED} are listed` : ""}`;
  return html`
    <${Card} title="Outputs" note=${note} actions=${search} flush>
      <${Table} label="Outputs" columns=${columns} rows=${matching.slice(0, LISTED)} rowKey=${(file) => file.path} />
      ${(job.encrypted || files.length > 5) && html`
        <div class="card-body field">
          <p class="muted">${job.encrypted ? "They are encrypted. This fetches and decrypts them:" : "This fetches them all:"}</p>
          <${Copyable} text=${`idlegrid fetch ${job.id}`} />
        </div>`}
    <//>`;
}
