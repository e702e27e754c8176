import { api, path } from "../../lib/api.js";
import { counted, number, sentence, size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Card, Facts, Page } from "../../ui/layout.js";
import { Empty, Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";

const STORAGES = { folder: "Files in a folder", s3: "Files in an S3 bucket" };

export default function Warehouses() {
  const warehouses = useLive((signal) => api.get("/warehouses", {}, { signal }), [], { every: 5 });
  const repair = async () => {
    await api.post("/warehouses/repair", undefined, { query: { wait: 0 } });
    warehouses.reload();
    return "The repair has begun.";
  };
  const confirm = {
    title: "Repair the warehouses?",
    text: "Every file is read and checked now, at full speed, and each copy that is lost or damaged is restored.",
    verb: "Repair",
  };
  const answering = warehouses.data?.filter((each) => each.answers) ?? [];
  return html`
    <${Page} title="Warehouses" summary="Where inputs, outputs, modules and logs are kept"
      actions=${answering.length > 0 && html`<${Action} run=${repair} confirm=${confirm}>Repair<//>`}>
      <${Loaded} from=${warehouses}>
        ${(all) => html`
          ${all.map((each) => html`<${Warehouse} key=${each.name} warehouse=${each} onChange=${warehouses.reload} />`)}
          ${!all.length && html`<div class="card"><${Empty} icon="warehouses" title="No warehouse runs">Nothing can be uploaded or fetched until one does.<//></div>`}
          ${all.length === 1 && html`
            <p class="muted">With one warehouse, each file has one copy. On a local grid, <code>idlegrid scale warehouse=2</code> adds another.</p>`}`}
      <//>
    <//>`;
}

function standingOf(warehouse) {
  if (!warehouse.answers) return warehouse.stopped ? ["warning", "stopped"] : ["bad", "not answering"];
  if (warehouse.lost) return ["bad", `${counted(warehouse.lost, "file")} lost`];
  if (warehouse.full) return ["bad", "full"];
  if (warehouse.problem) return ["bad", "cannot store files"];
  if (warehouse.repairing) return ["info", "repairing"];
  return warehouse.short_of_copies ? ["warning", "short of copies"] : ["good", "healthy"];
}

function Warehouse({ warehouse, onChange }) {
  const { name, answers, problem, storage } = warehouse;
  const [tone, standing] = standingOf(warehouse);
  const actions = html`<${Badge} state=${tone}>${standing}<//>${!answers && html`<${Forget} name=${name} onDone=${onChange} />`}`;
  return html`
    <${Card} title=${name} note=${STORAGES[storage]} actions=${actions}>
      <div class="stack">
        ${problem && html`<${Notice} tone=${tone}>${sentence(problem)}<//>`}
        ${answers && html`<${Contents} warehouse=${warehouse} />`}
      </div>
    <//>`;
}

function Contents({ warehouse }) {
  const { bytes, free_bytes: free, repaired_without: without } = warehouse;
  const facts = [
    ["Files", number(warehouse.files)],
    ["Stored", size(bytes)],
    ["Free on its disk", size(free)],
    ["Short of copies", number(warehouse.short_of_copies)],
    ["Lost", number(warehouse.lost)],
    ["Stray", warehouse.stray > 0 && number(warehouse.stray)],
    ["Found damaged", warehouse.rotten > 0 && number(warehouse.rotten)],
    ["Copies restored", warehouse.repaired > 0 && number(warehouse.repaired)],
    [`Short of copies without ${without}`, without && number(warehouse.left_short)],
  ];
  return html`
    ${warehouse.storage === "folder" && html`
      <div class="state-bar" role="img" aria-label=${`${size(bytes)} stored, ${size(free)} free`}>
        <span data-state="info" style=${{ flexGrow: bytes }} /><span data-state="waiting" style=${{ flexGrow: free }} />
      </div>`}
    <${Facts} of=${facts} />`;
}

function Forget({ name, onDone }) {
  const forget = async () => {
    await api.delete(path`/warehouses/${name}`);
    onDone();
    return `Forgot ${name}.`;
  };
  const text = "The others stop waiting for it, and copy its share among themselves. Results that only it had are run again. Its files are left as they are.";
  return html`<${Action} class="small danger" aria-label=${`Forget ${name}`} run=${forget} confirm=${{ title: `Forget ${name}?`, text, verb: "Forget" }}>Forget<//>`;
}
