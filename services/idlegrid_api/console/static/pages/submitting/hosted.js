import { api } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { link } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Table } from "../../ui/table.js";
import { Ago, Copyable } from "../../ui/texts.js";
import { Remove, fullReference, newestFirst, reference } from "./versions.js";

export default function Hosted() {
  const hosted = useLive((signal) => api.get("/hosted", {}, { signal }), [], { every: 10 });
  const form = (each) => link`/hosted/${fullReference(each)}`;
  const columns = [
    {
      title: "Application",
      cell: (each) => html`<a href=${form(each)}><strong class="lines">${reference(each)}</strong></a><p class="muted lines">${each.description}</p>`,
    },
    { title: "Owner", minor: true, cell: (each) => each.owner },
    { title: "Added", minor: true, cell: (each) => html`<${Ago} time=${each.created} />` },
    {
      title: html`<span class="unseen">Actions</span>`,
      class: "actions",
      cell: (each) => html`
        <div class="buttons">
          <a class="button small" href=${form(each)}>Run</a>
          <${Remove} from="/hosted" version=${each} onRemoved=${hosted.reload} />
        </div>`,
    },
  ];
  const empty = html`
    <${Empty} icon="hosted" title="No hosted applications yet">
      <p>Add a workflow that has parameters, and it can be run from a form here.</p>
      <${Copyable} text="idlegrid hosted add NAME workflow.yaml" />
    <//>`;
  return html`
    <${Page} title="Hosted applications" summary="Workflows that you run with your own values and files">
      <${Card} flush>
        <${Loaded} from=${hosted}>
          ${(rows) => html`
            <${Table} label="Hosted applications" columns=${columns} rows=${newestFirst(rows)} rowKey=${fullReference} empty=${empty} />`}
        <//>
      <//>
    <//>`;
}
