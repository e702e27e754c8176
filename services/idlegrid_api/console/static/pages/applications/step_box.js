import { counted, number, total } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { StateBar } from "../../ui/states.js";
import { endedCount, isLoop, isScript, titleOf } from "./step_tree.js";

/** It has an Open button if there are steps within it. */
export function StepBox({ step, isChosen, onChoice, onOpen }) {
  const needs = step.needs.length > 0 && `Needs ${step.needs.length > 5 ? counted(step.needs.length, "step") : step.needs.join(", ")}.`;
  const open = step.children.length > 0 && html`
    <button type="button" class="step-open" aria-label=${`Open ${step.name}`} onClick=${() => onOpen(step)}>Open</button>`;
  return html`
    <${Box} of=${step} title=${titleOf(step)} kind=${kindOf(step)} description=${needs} isMany=${step.sweep} isChosen=${isChosen}
      onChoice=${() => onChoice(step)}>${open}<//>`;
}

export function GroupBox({ group, isChosen, onChoice }) {
  const { members } = group;
  return html`
    <${Box} of=${group} title=${`${members[0].key} … ${members.at(-1).key}`} kind=${counted(members.length, "step")} isMany
      isChosen=${isChosen} onChoice=${() => onChoice(group)} />`;
}

function Box({ of: { state, counts }, title, kind, description, isMany, isChosen, onChoice, children }) {
  const hasSeveral = total(counts) > 1;
  const failed = state !== "failed" && counts.failed > 0 && `${number(counts.failed)} failed`;
  return html`
    <div class="step" data-state=${state} data-many=${Boolean(isMany)}>
      <button type="button" class="step-face" aria-pressed=${isChosen} aria-description=${description || undefined} onClick=${onChoice}>
        <strong class="step-title" title=${title}>${title}</strong>
        <span class="step-line">
          <span class="step-state">${state}</span>
          ${hasSeveral && html` <span>${number(endedCount(counts))}/${number(total(counts))}</span>`}
        </span>
        <span class="step-title muted small">${[failed, kind].filter(Boolean).join(" · ")}</span>
        ${hasSeveral && html`<${StateBar} counts=${counts} />`}
      </button>
      ${children}
    </div>`;
}

function kindOf(step) {
  const isWorkflow = step.unfolds && !step.node && !isLoop(step);
  return [
    isLoop(step) && (step.iterations ? `loop, ${counted(step.iterations, "iteration")}` : "loop"),
    isWorkflow && "workflow",
    step.children.some((each) => each.node) && "sub-DAG",
    step.children.some(isScript) && "with scripts",
    step.sweep && !isLoop(step) && (step.each_job ? "item by item" : "sweep"),
    step.when && `if ${step.when}`,
    step.always && "always runs",
  ].filter(Boolean).join(" · ");
}
