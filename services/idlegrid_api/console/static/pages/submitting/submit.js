import { useQuery } from "../../lib/router.js";
import { html, useState } from "../../lib/view.js";
import { FilePicker, useUpload } from "../../ui/files.js";
import { Field, Form } from "../../ui/forms.js";
import { Card, Page } from "../../ui/layout.js";
import { useSubmit } from "./posting.js";

export default function Submit() {
  const [query] = useQuery();
  const [files, setFiles] = useState([]);
  const [send, progress] = useUpload();
  const submit = useSubmit();
  const run = async (fields) => {
    const outputs = fields.outputs.split("\n").map((line) => line.trim()).filter(Boolean);
    const main = { shell: fields.command, module: fields.module.trim() || undefined, inputs: await send(files), outputs };
    await submit("/applications", { name: fields.name.trim() || fields.command.trim().split(/\s/)[0].slice(0, 60), steps: { main } });
  };
  return html`
    <${Page} title="Submit" summary="Run a command on the grid">
      <div class="form-card"><${Card}>
        <${Form} label="Run" verb="Submit" onSubmit=${run}>
          <${Field} label="Command" name="command" as="textarea" class="mono" required />
          <${Field} label="Module" name="module" defaultValue=${query.module ?? ""} />
          <${FilePicker} label="Input files" multiple value=${files} onChange=${setFiles} />
          <${Field} label="Outputs" name="outputs" as="textarea" class="mono" hint="The files to keep, one to a line." />
          <${Field} label="Name" name="name" maxlength="200" />
          ${progress}
        <//>
      <//></div>
    <//>`;
}
