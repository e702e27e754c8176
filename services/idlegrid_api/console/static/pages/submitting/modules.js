import { api, queryText } from "../../lib/api.js";
import { size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Opener } from "../../ui/dialogs.js";
import { Icon } from "../../ui/icon.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Table } from "../../ui/table.js";
import { Ago } from "../../ui/texts.js";
import { AddBuild } from "./add_build.js";
import { Remove, fullReference, newestFirst, reference } from "./versions.js";

export default function Modules() {
  const modules = useLive((signal) => api.get("/modules", {}, { signal }), [], { every: 10 });
  const create = html`
    <${Opener} class="primary" dialog=${(close) => html`<${AddBuild} onAdded=${modules.reload} onClose=${close} />`}>
      <${Icon} name="add" />New module
    <//>`;
  const columns = [
    { title: "Module", cell: (module) => html`<strong class="lines">${reference(module)}</strong>` },
    { title: "Builds", cell: (module) => html`<${Builds} builds=${module.builds} />` },
    { title: "Owner", minor: true, cell: (module) => module.owner },
    { title: "Added", minor: true, cell: (module) => html`<${Ago} time=${module.created} />` },
    {
      title: html`<span class="unseen">Actions</span>`,
      class: "actions",
      cell: (module) => html`<${Actions} module=${module} onChange=${modules.reload} />`,
    },
  ];
  const empty = html`
    <${Empty} icon="modules" title="No modules yet">
      Upload a program or a ZIP once for each platform, and jobs can then run it on any worker.
    <//>`;
  return html`
    <${Page} title="Modules" summary="Versioned programs, with a build for each platform" actions=${create}>
      <${Card} flush>
        <${Loaded} from=${modules}>
          ${(rows) => html`<${Table} label="Modules" columns=${columns} rows=${newestFirst(rows)} rowKey=${fullReference} empty=${empty} />`}
        <//>
      <//>
    <//>`;
}

function Builds({ builds }) {
  return Object.entries(builds).map(([platform, { file }]) => html`
    <div key=${platform} class="nowrap" title=${file.path}>${platform} <span class="muted small minor">${size(file.size)}</span></div>`);
}

function Actions({ module, onChange }) {
  const { user } = useIdentity();
  const add = (close) => html`<${AddBuild} module=${module} onAdded=${onChange} onClose=${close} />`;
  return html`
    <div class="buttons">
      <a class="button small" href=${`#/submit${queryText({ module: fullReference(module) })}`}>Use</a>
      ${module.owner === user && html`<${Opener} class="small" dialog=${add}>Add a platform<//>`}
      <${Remove} from="/modules" version=${module} onRemoved=${onChange} />
    </div>`;
}
