import { html } from "../../lib/view.js";
import { FilePicker } from "../../ui/files.js";
import { Field } from "../../ui/forms.js";
import { Card, Choice } from "../../ui/layout.js";
import { commandKeys } from "./command_keys.js";
import { CommandOptions } from "./command_options.js";
import { DraftForm } from "./draft_form.js";
import { PlatformField } from "./platform_field.js";
import { useKept, useLinked } from "./sheets.js";
import { SWEEPS, SweepFields } from "./sweep_fields.js";
import { Terms, termsFrom } from "./terms.js";
import { fullReference, newestFirst } from "./versions.js";

const FORMS = [["shell", "Shell"], ["run", "Program"]];
const NONE = [];
const PICKERS = new Map([["inputs", "Input files"], ["each_file", "Files to go through"], ["each_line", "Text file"], ["each_row", "Table"]]);

export function CommandForm({ sheet, modules, platforms }) {
  const [form, setForm] = useKept(sheet.chosen, "form", "shell");
  const [module, pickModule] = useLinked(sheet.typed, "module");
  const [inputs, setInputs] = useKept(sheet.chosen, "inputs", []);
  const [sweep, setSweep] = useKept(sheet.chosen, "sweep", "");
  const [sweptBy, setSweptBy] = useKept(sheet.chosen, "sweptBy", {});
  const swept = sweptBy[sweep] ?? NONE;

  const request = (fields) => {
    const command = commandKeys(fields, { sweep, inputs: pathsOf(inputs), swept: pathsOf(swept) });
    if (!fields[form].trim()) return { lacking: "Type what to run, and its jobs are shown here." };
    if (sweep && !command[sweep]) return { lacking: SWEEPS.get(sweep).lacking };
    const clash = clashOf(inputs, swept);
    if (clash) return { lacking: `${clash} is chosen twice, as two different files. Remove one.` };
    const files = [...new Map([...inputs, ...swept].map((each) => [each.path, each])).values()];
    return { compose: (list) => ({ command: { ...command, ...termsFrom(fields) }, files: list(files), platform: fields.platform || null }) };
  };
  const references = [...new Set([...newestFirst(modules).map(fullReference), module])].filter(Boolean);
  const builds = modules.find((each) => fullReference(each) === module)?.builds;
  return html`
    <${DraftForm} sheet=${sheet} request=${request} keys=${[form, module, inputs, sweep, swept]} blame=${blame}>
      <${Card} title="Job" actions=${html`<${Choice} label="How it is started" options=${FORMS} value=${form} onChange=${setForm} />`}>
        <div class="stack">
          <${WhatToRun} form=${form} />
          <div class="fields">
            <${Field} label="Module" name="module" value=${module} options=${[["", "None"], ...references.map((each) => [each, each])]}
              hint=${builds ? `Runs on ${Object.keys(builds).join(", ")}.` : "Its programs go on the job's PATH."}
              onInput=${(event) => pickModule(event.currentTarget.value)} />
            <div hidden=${Boolean(module)}><${PlatformField} platforms=${platforms} hint="Only such workers run it." /></div>
          </div>
          <${FilePicker} label="Input files" multiple value=${inputs} onChange=${setInputs}
            hint="Every job finds them in its folder, under these paths." />
          <${Field} label="Outputs" name="outputs" as="textarea" rows="2" class="mono" placeholder="results/*.csv"
            hint="The files, folders or globs to keep, one to a line. What the job prints is always kept." />
          <${Field} label="Name" name="name" maxlength="200" placeholder="The program's" />
        </div>
      <//>
      <${SweepFields} sweep=${sweep} onSweep=${setSweep} files=${swept} onFiles=${(files) => setSweptBy({ ...sweptBy, [sweep]: files })} />
      <${Terms} typed=${sheet.typed}>
        <${Field} label="Each job takes about" name="estimate" placeholder="Such as 10m" hint="The planner goes by this until such jobs have been timed." />
      <//>
      <${CommandOptions} />
    <//>`;
}

// Both stay in the page, so that neither loses its text. A disabled field is not among the form's values.
function WhatToRun({ form }) {
  return html`
    <fieldset hidden=${form !== "shell"} disabled=${form !== "shell"}>
      <${Field} label="Command" name="shell" as="textarea" rows="3" class="mono" required placeholder="sort data.txt > sorted.txt"
        hint="A script for bash, which stops at its first failure. It runs only on workers that have bash." />
    </fieldset>
    <fieldset class="stack" hidden=${form !== "run"} disabled=${form !== "run"}>
      <${Field} label="Program" name="run" class="mono" required placeholder="./simulate"
        hint="One of the module's or the worker's; or ./NAME for one of the input files." />
      <${Field} label="Arguments" name="arguments" as="textarea" rows="3" class="mono"
        hint="One to a line. Each reaches the program as it is typed, so use no quotes." />
    </fieldset>`;
}

function pathsOf(chosen) {
  return chosen.map((each) => each.path);
}

function clashOf(inputs, swept) {
  const files = new Map(inputs.map((each) => [each.path, each.file]));
  const differ = (one, other) => one && (one.size !== other.size || one.lastModified !== other.lastModified);
  return swept.find((each) => differ(files.get(each.path), each.file))?.path;
}

// An error about one key starts with it. One about how keys go together only mentions them.
function blame(error) {
  const [, name, rest] = error.match(/^(\w+): (.*)/s) ?? [];
  if (name) return { name, rest, label: PICKERS.get(name) };
  return { name: error.match(/\b(array|param|max_failures|quorum|checkpoint|mpi|deadline|reservation|volunteers)\b/)?.[0], rest: error };
}
