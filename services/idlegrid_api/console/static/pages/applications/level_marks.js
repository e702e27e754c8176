import { html } from "../../lib/view.js";
import { Badge } from "../../ui/states.js";

const WORRIES = {
  deadline_state: { "at-risk": "deadline at risk", violated: "deadline missed" },
  budget_state: { "at-risk": "budget at risk", violated: "budget used up" },
};

/** Nothing, unless there is cause to worry. */
export function LevelMarks({ level }) {
  return Object.entries(WORRIES).map(([key, texts]) => texts[level?.[key]] && html`<${Badge} state=${level[key]}>${texts[level[key]]}<//>`);
}

export function toneOf({ deadline_state: deadline, budget_state: budget }) {
  const tones = [["violated", "bad"], ["at-risk", "warning"], ["unknown", "info"]];
  return tones.find(([state]) => state === deadline || state === budget)?.[1] ?? "good";
}
