import { html } from "../../lib/view.js";
import { FilePicker } from "../../ui/files.js";
import { Field } from "../../ui/forms.js";
import { Card, Choice } from "../../ui/layout.js";

/** By their keys. */
export const SWEEPS = new Map([
  ["", { title: "One job" }],
  ["array", {
    title: "Numbers",
    lacking: "Give the range of numbers.",
    fields: () => html`
      <${Field} label="Range" name="array" class="mono" placeholder="1-100" hint="A job for each number, which is {index}. 0-90:10 goes in tens." />`,
  }],
  ["each_file", {
    title: "Files",
    lacking: "Choose the files that get a job each.",
    fields: (picker) => html`
      <${FilePicker} label="Files to go through" multiple ...${picker}
        hint="Each job gets one. {file} is its path, {dir} its folder, and {stem} its name without the extension." />`,
  }],
  ["each_line", {
    title: "Lines",
    lacking: "Type the lines, or choose a file of them.",
    fields: (picker) => html`
      ${!picker.value.length && html`
        <${Field} label="Lines" name="each_line" as="textarea" rows="4" class="mono" hint="A job for each, which is {line}." />`}
      <${FilePicker} label=${picker.value.length ? "Text file" : "Or a text file"} ...${picker}
        hint=${picker.value.length > 0 && "A job for each of its lines, which is {line}."} />`,
  }],
  ["each_row", {
    title: "CSV rows",
    lacking: "Choose the table.",
    fields: (picker) => html`<${FilePicker} label="Table" ...${picker} hint="A job for each row. {NAME} is its value in the column NAME." />`,
  }],
  ["param", {
    title: "Parameters",
    lacking: "Give the parameters' values.",
    fields: () => html`
      <${Field} label="Values" name="param" as="textarea" rows="3" class="mono" placeholder=${"rate=0.1,0.01\nseed=1,2,3"}
        hint="One parameter to a line. A job for each combination, with {rate} and {seed} filled in." />`,
  }],
]);

export function SweepFields({ sweep, onSweep, files, onFiles }) {
  const { fields } = SWEEPS.get(sweep);
  return html`
    <${Card} title="Sweep" note="Many jobs that differ in a value or a file">
      <div class="stack">
        <div><${Choice} label="A job for each of" options=${[...SWEEPS].map(([key, { title }]) => [key, title])} value=${sweep} onChange=${onSweep} /></div>
        ${fields && html`<div class="stack" key=${sweep}>${fields({ value: files, onChange: onFiles })}</div>`}
        ${fields && html`
          <${Field} label="Inputs of each job" name="inputs" as="textarea" rows="2" class="mono" placeholder="All the input files"
            hint="To send each job only some, list them one to a line, as in reads/{index}.fq." />`}
      </div>
    <//>`;
}
