// One level of the workflow at a time. The address has the step that is `open`, and the `step` that is chosen.

import { path } from "../../lib/api.js";
import { counted, duration } from "../../lib/format.js";
import { useQuery } from "../../lib/router.js";
import { html, useMemo, useRef, useState } from "../../lib/view.js";
import { Card, Facts } from "../../ui/layout.js";
import { Badge, Legend } from "../../ui/states.js";
import { Actions } from "./actions.js";
import { Graph } from "./graph.js";
import { drawingOf } from "./graph_layout.js";
import { GroupBox, StepBox } from "./step_box.js";
import { StepList } from "./step_list.js";
import { ancestry, canRetry, isLoop, stepsWithin, titleOf } from "./step_tree.js";

const NEEDS_NAMED = 8;

export function Workflow({ application, tree, onDone }) {
  const [query, changeQuery] = useQuery();
  const trail = useRef();
  const chosen = query.step ? tree.get(query.step) : undefined;
  const level = [tree.get(query.open), tree.get("")].find((each) => each?.children.length);
  const choose = (step) => changeQuery({ step: step.name === chosen?.name ? null : step.name, from: null });
  const show = (step) => {
    changeQuery({ open: step.name, step: step.name, from: null });
    // The button that was pressed goes away.
    trail.current.focus({ preventScroll: true });
  };
  const open = (step) => show(isLoop(step) && step.children.at(-1).isRound ? step.children.at(-1) : step);
  const box = (step) => html`<${StepBox} step=${step} isChosen=${step.name === chosen?.name} onChoice=${choose} onOpen=${open} />`;
  const levels = html`
    <nav ref=${trail} class="levels" tabindex="-1" aria-label="Levels of the workflow">
      ${level.holder && ancestry(level).map((each) => (each === level
        ? html`<strong aria-current="location">${titleOf(each)}</strong>`
        : html`<button type="button" class="quiet small" onClick=${() => show(each)}>${each.holder ? titleOf(each) : "All steps"}</button>`))}
    </nav>`;
  const note = isLoop(level) ? `Repeated until ${level.until}; the latest first` : "Choose a step to see its jobs";
  return html`
    <${Card} title="Workflow" note=${note} actions=${levels} flush>
      ${isLoop(level)
        ? html`<${StepList} key=${level.name} steps=${level.children.toReversed()} box=${box} />`
        : html`<${Level} key=${level.name} level=${level} chosen=${chosen} box=${box} />`}
      ${chosen && html`<${Chosen} key=${chosen.name} application=${application} step=${chosen} onDone=${onDone} />`}
    <//>`;
}

function Level({ level, chosen, box }) {
  const steps = useMemo(() => stepsWithin(level), [level]);
  const drawing = useMemo(() => drawingOf(steps), [steps]);
  const [groupName, setGroupName] = useState(null);
  const group = drawing?.boxes.find((each) => each.members && each.name === groupName);
  const stepOrGroup = (each) => (each.members
    ? html`<${GroupBox} group=${each} isChosen=${each === group} onChoice=${() => setGroupName(each === group ? null : each.name)} />`
    : box(each));
  return html`
    ${drawing && html`<${Graph} drawing=${drawing} chosen=${group?.name ?? chosen?.name} box=${stepOrGroup} />`}
    ${drawing?.boxes.length !== steps.length && html`<${StepList} key=${groupName} steps=${group?.members ?? steps} box=${box} />`}`;
}

function Chosen({ application, step, onDone }) {
  const { needs, prediction } = step;
  const unnamed = needs.length > NEEDS_NAMED ? ` and ${counted(needs.length - NEEDS_NAMED, "other")}` : "";
  const facts = [
    ["Needs", needs.slice(0, NEEDS_NAMED).join(", ") + unnamed],
    ["Follows item by item", step.each_job],
    ["Runs if", step.when && html`<code>${step.when}</code>`],
    ["Repeats until", step.until && html`<code>${step.until}</code>`],
    ["A job takes", prediction && `about ${duration(prediction.seconds)}`],
  ];
  const counts = canRetry(step) ? step.counts : { ...step.counts, failed: 0, cancelled: 0 };
  return html`
    <div class="chosen-step" role="group" aria-label="Chosen step">
      <div class="row spread">
        <div class="row"><h3 class="lines">${step.name}</h3><${Badge} state=${step.state} /><${Legend} counts=${step.counts} /></div>
        <div class="row">
          <${Actions} small address=${path`/jobs/${`${application.id}:${step.name}`}`} name=${`step ${step.name}`} application=${application}
            counts=${counts} onDone=${onDone} />
        </div>
      </div>
      <${Facts} of=${facts} />
    </div>`;
}
