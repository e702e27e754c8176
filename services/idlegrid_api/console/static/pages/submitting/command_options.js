import { html } from "../../lib/view.js";
import { Field } from "../../ui/forms.js";

// Each field is `[key, label, placeholder]`.
const RESOURCES = [["cpus", "CPUs", "1"], ["memory", "Memory", "Such as 2G"], ["disk", "Disk", "Such as 10G"], ["gpus", "GPUs", "0"], ["timeout", "Timeout", "Such as 2h"]];
const RUNNING = [
  ["retries", "Retries", "0"], ["priority", "Priority", "0"], ["after", "After applications", "Their ids"],
  ["max_running", "Most jobs at once", "No limit"], ["max_failures", "Failures to tolerate", "0, or such as 5%"],
  ["quorum", "Quorum", "1 machine"], ["replicas", "Replicas", "The grid's usual"],
];

export function CommandOptions() {
  const short = (fields) => html`
    <div class="option-fields">
      ${fields.map(([name, label, placeholder]) => html`<${Field} key=${name} label=${label} name=${name} placeholder=${placeholder} />`)}
    </div>`;
  const list = { as: "textarea", rows: 2, class: "mono" };
  return html`
    <details class="card options">
      <summary>More options <span class="muted small">Resources, MPI, retries, environment, choice of workers</span></summary>
      <div class="card-body stack">
        <h3>Each job's resources</h3>
        ${short(RESOURCES)}
        <${Field} label="MPI ranks" name="mpi" inputmode="numeric" placeholder="Not an MPI job"
          hint="Each job is so many ranks, which start together on one or more workers. The CPUs, memory, disk and GPUs are then each rank's." />
        <h3>Running</h3>
        ${short(RUNNING)}
        <${Field} label="Reuse earlier results" name="cache" type="checkbox" hint="Jobs that you have run before with the same inputs do not run again." />
        <${Field} label="Try stragglers elsewhere too" name="speculate" type="checkbox" hint="A job that is far slower than its like may get a second attempt." />
        <h3>In the job</h3>
        <${Field} label="Environment" name="env" ...${list} placeholder="NAME=VALUE" hint="One variable to a line." />
        <div class="fields">
          <${Field} label="Standard input" name="stdin" class="mono" hint="The path of one of the input files." />
          <${Field} label="Container image" name="image" class="mono" placeholder="python:3.12" />
        </div>
        <${Field} label="Archives to unpack" name="unpack" ...${list} hint="The paths of ZIP or tar files among the inputs, one to a line." />
        <div class="fields">
          <${Field} label="Checkpoint" name="checkpoint" class="mono" hint="The path in which the program saves its state, or auto." />
          <${Field} label="Save it every" name="checkpoint_every" placeholder="Such as 10m" />
        </div>
        <h3>Choice of workers</h3>
        <${Field} label="Requirements" name="requirements" class="mono" placeholder="Memory >= 8192" hint="A ClassAd expression that a worker must satisfy." />
        <${Field} label="Rank" name="rank" class="mono" placeholder="Mips" hint="Workers for which it is higher are preferred." />
        <${Field} label="Attributes" name="attr" ...${list} placeholder=${'Project="genomes"'} hint="For workers' policies to read, one to a line." />
        <${Field} label="Needs the network" name="network" type="checkbox" hint="It then runs only where that is allowed." />
        <${Field} label="Keep it in this grid" name="no_flock" type="checkbox" hint="Otherwise a job that cannot start here may run in one of this grid's flocks." />
        <${Field} label="Let volunteers run it" name="volunteers" type="checkbox"
          hint="Strangers' browsers, which can read its files. It must be a program of a module with a wasm32-wasi build, and its quorum is 2 unless you set one." />
      </div>
    </details>`;
}
