import { api, path } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { html, useState } from "../../lib/view.js";
import { useUpload } from "../../ui/files.js";
import { Field, Form } from "../../ui/forms.js";
import { Card, Page } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { ParameterFields, argumentsFrom } from "./parameters.js";
import { useSubmit } from "./posting.js";
import { Terms, termsFrom } from "./terms.js";
import { fullReference, reference as shortReference } from "./versions.js";

export default function HostedForm({ reference }) {
  const hosted = useLive((signal) => api.get(path`/hosted/${reference}`, {}, { signal }), [reference]);
  const title = hosted.data ? shortReference(hosted.data) : reference;
  return html`
    <${Page} title=${title} summary=${hosted.data?.description} trail=${[["Hosted", "#/hosted"]]}>
      <div class="form-card"><${Card}><${Loaded} from=${hosted}>${(data) => html`<${Run} hosted=${data} />`}<//><//></div>
    <//>`;
}

function Run({ hosted }) {
  const [files, setFiles] = useState(new Map());
  const [typed] = useState(new Map());
  const [send, progress] = useUpload();
  const submit = useSubmit();
  const run = async (fields) => {
    const terms = termsFrom(fields);
    const set = await argumentsFrom(hosted.parameters, fields, files, send);
    const options = { name: fields.name.trim() || undefined, cache: fields.cache ? true : undefined };
    await submit(path`/hosted/${fullReference(hosted)}/applications`, { set, ...options, ...terms });
  };
  return html`
    <${Form} label="Run" verb="Submit" onSubmit=${run}>
      <${ParameterFields} parameters=${hosted.parameters} files=${files} onFiles=${setFiles} />
      <${Field} label="Name of this run" name="name" placeholder=${shortReference(hosted)} maxlength="200" />
      <${Field} label="Reuse earlier results" name="cache" type="checkbox" hint="Jobs that you have run before with the same inputs do not run again." />
      <${Terms} typed=${typed} />
      ${progress}
    <//>`;
}
