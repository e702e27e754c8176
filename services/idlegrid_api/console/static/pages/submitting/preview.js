import { commandLine, counted, sentence, size } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { Notice, Problem } from "../../ui/notices.js";
import { Prediction } from "./prediction.js";

const STEPS_SHOWN = 12;
const WARNINGS_SHOWN = 5;
const COMMAND_CHARACTERS = 1000;
const BASH = "bash -e -o pipefail -c";

export function Preview({ draft, lacking, isStale }) {
  const warnings = draft?.warnings ?? [];
  return html`
    <div class="stack preview" aria-busy=${isStale}>
      ${lacking && html`<p class="muted lines">${lacking}</p>`}
      ${draft?.error && html`<${Problem} error=${{ message: draft.error }} />`}
      ${draft?.workflow && html`<${Jobs} draft=${draft} /><${Prediction} workflow=${draft.workflow} isStale=${isStale} />`}
      ${warnings.slice(0, WARNINGS_SHOWN).map((each) => html`<${Notice} key=${each} tone="warning">${sentence(each)}<//>`)}
      ${warnings.length > WARNINGS_SHOWN && html`<p class="muted small">And ${counted(warnings.length - WARNINGS_SHOWN, "more warning")}.</p>`}
    </div>`;
}

function Jobs({ draft }) {
  const bytes = draft.needed.reduce((sum, each) => sum + each.file.size, 0);
  const notes = [
    draft.step_count > 1 && counted(draft.step_count, "step"),
    draft.needed.length ? `${counted(draft.needed.length, "file")}, ${size(bytes)}` : "No files",
  ];
  const steps = draft.steps.slice(0, STEPS_SHOWN);
  return html`
    <div role="status">
      <div class="figure-value">${counted(draft.jobs, "job")}${draft.jobs_may_grow && html` <span class="muted preview-more">and more as it runs</span>`}</div>
      <p class="muted">${notes.filter(Boolean).join(" · ")}</p>
    </div>
    <ul class="preview-steps" tabindex="0" aria-label="First jobs">
      ${steps.map((step) => html`<${Step} key=${step.name} step=${step} isAlone=${draft.step_count === 1} />`)}
      ${draft.step_count > steps.length && html`<li class="muted small">And ${counted(draft.step_count - steps.length, "more step")}.</li>`}
    </ul>`;
}

function Step({ step, isAlone }) {
  const jobs = step.jobs === null ? "a job for each file" : counted(step.jobs, "job");
  return html`
    <li>
      ${isAlone
        ? html`<div class="muted small">${step.jobs === 1 ? "It runs" : "The first job runs"}</div>`
        : html`<div class="row spread"><strong class="lines">${step.name}</strong><span class="muted small">${jobs}</span></div>`}
      <code class="lines">${asTyped(step.command)}</code>
    </li>`;
}

function asTyped(command) {
  const isScript = command.length === 6 && command.slice(0, 5).join(" ") === BASH;
  const text = isScript ? command[5].trimEnd() : commandLine(command);
  return text.length > COMMAND_CHARACTERS ? `${text.slice(0, COMMAND_CHARACTERS)}…` : text;
}
