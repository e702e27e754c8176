import { html } from "../../lib/view.js";
import { FilePicker } from "../../ui/files.js";
import { Field } from "../../ui/forms.js";
import { Card } from "../../ui/layout.js";
import { DraftForm } from "./draft_form.js";
import { ParameterFields, argumentsFrom, takesFiles } from "./parameters.js";
import { PlatformField } from "./platform_field.js";
import { useKept } from "./sheets.js";
import { Terms, termsFrom } from "./terms.js";

const TYPED = "";
const OFFERED = 200;
// HTCondor's are offered too, so that the grid can say how to submit them.
const WORKFLOW_FILE = /\.(ya?ml|json|dag|sub)$/i;
const CACHE = [["", "As the workflow says"], ["true", "Yes"], ["false", "No"], ["refresh", "No, but keep these for later"]];
const EXAMPLE = `steps:
  count:
    array: 1-10
    shell: seq {index} > {index}.txt
    outputs: ["{index}.txt"]
  join:
    needs: [count]
    shell: cat *.txt > all.out
    outputs: [all.out]`;

export function WorkflowForm({ sheet, platforms }) {
  const [files, setFiles] = useKept(sheet.chosen, "files", []);
  const [picked, setPicked] = useKept(sheet.chosen, "picked", null);
  const [{ description, parameters }, setDeclared] = useKept(sheet.chosen, "declared", { description: "", parameters: {} });
  const [argumentFiles, setArgumentFiles] = useKept(sheet.chosen, "argumentFiles", new Map());
  const candidates = workflowFiles(files);
  const file = picked === TYPED || candidates.includes(picked) ? picked : candidates[0] ?? TYPED;

  const request = (fields) => {
    if (file === TYPED && !fields.text.trim()) return { lacking: "Choose a workflow file or type one, and its jobs are shown here." };
    const unset = Object.keys(parameters).filter((name) => isUnset(parameters[name], fields[`set.${name}`], argumentFiles.get(name)));
    const given = Object.fromEntries(Object.entries(parameters).filter(([name]) => !unset.includes(name)));
    const ofGiven = new Map([...argumentFiles].filter(([name]) => takesFiles(parameters[name])));
    const compose = async (list) => ({
      ...(file === TYPED ? { text: fields.text } : { file }),
      files: list(files),
      set: withoutDefaults(await argumentsFrom(given, fields, ofGiven, list), given),
      options: { ...optionsFrom(fields), ...termsFrom(fields) },
      platform: fields.platform || null,
    });
    return { compose, lacking: unset.length > 0 && `Give a value for ${unset.join(", ")}.` };
  };
  // While the file has a mistake its parameters stay, with what was typed into them.
  const onDraft = (draft) => {
    const declared = { description: draft?.description ?? "", parameters: draft ? draft.parameters : {} };
    if (!declared.parameters || JSON.stringify(declared) === JSON.stringify({ description, parameters })) return false;
    setDeclared(declared);
    return true;
  };
  const sources = [...candidates.map((path) => [path, path]), [TYPED, "Type or paste it"]];
  return html`
    <${DraftForm} sheet=${sheet} request=${request} keys=${[files, file, parameters, argumentFiles]} blame=${blame} onDraft=${onDraft}>
      <${Card} title="Workflow">
        <div class="stack">
          <${FilePicker} label="Files" multiple value=${files} onChange=${setFiles}
            hint="The YAML or JSON file with its inputs, or its whole folder. Only the files that it names are uploaded." />
          ${candidates.length > 0 && html`
            <${Field} label="Workflow file" value=${file} options=${sources} onInput=${(event) => setPicked(event.currentTarget.value)} />`}
          <div hidden=${file !== TYPED}>
            <${Field} label="YAML or JSON" name="text" as="textarea" rows="14" wrap="off" class="mono" placeholder=${EXAMPLE}
              onInput=${(event) => setPicked(event.currentTarget.value.trim() || candidates.length ? TYPED : null)} />
          </div>
          ${description && html`<p class="muted lines">${description}</p>`}
        </div>
      <//>
      ${Object.keys(parameters).length > 0 && html`
        <${Card} title="Parameters">
          <div class="stack"><${ParameterFields} parameters=${parameters} files=${argumentFiles} onFiles=${setArgumentFiles} /></div>
        <//>`}
      <${Card} key="run" title="This run">
        <div class="stack">
          <div class="fields">
            <${Field} label="Name" name="name" maxlength="200" placeholder="The workflow's" />
            <${PlatformField} platforms=${platforms} hint="For the steps that have no module." />
          </div>
          <div class="fields">
            <${Field} label="Priority" name="priority" placeholder="The workflow's" />
            <${Field} label="After applications" name="after" placeholder="Their ids" />
            <${Field} label="Reuse earlier results" name="cache" options=${CACHE} />
          </div>
        </div>
      <//>
      <${Terms} key="terms" typed=${sheet.typed} unset="The workflow's" />
    <//>`;
}

/** The likeliest first. */
function workflowFiles(files) {
  const paths = files.map((each) => each.path).filter((path) => WORKFLOW_FILE.test(path) && !/(^|\/)\./.test(path));
  const doubt = (path) => 4 * path.split("/").length + 2 * !/(^|\/)workflow\.\w+$/i.test(path) + !/\.ya?ml$/i.test(path);
  return paths.sort((one, other) => doubt(one) - doubt(other) || one.localeCompare(other)).slice(0, OFFERED);
}

function isUnset(parameter, text, files) {
  if (parameter.default != null || parameter.type === "boolean") return false;
  return takesFiles(parameter) ? !files?.length : !text;
}

// The text may have been given another default since the form was made from it.
function withoutDefaults(values, parameters) {
  return Object.fromEntries(Object.entries(values).filter(([name, value]) => String(value) !== parameters[name].default));
}

function optionsFrom({ name, priority, after, cache }) {
  const options = { name: name.trim(), priority: priority.trim(), after: after.split(/[\s,]+/).filter(Boolean), cache };
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value.length));
}

function blame(error) {
  const [, argument, option, rest] = error.match(/^(?:set: (\w+)|(name|priority|after|deadline|budget|reservation)): (.*)/s) ?? [];
  return { name: argument ? `set.${argument}` : option, rest };
}
