// An application's steps as a tree, by their dotted names: `evolve`, `evolve.3`, `evolve.3.score`.

const UNDER_WAY = ["running", "suspended", "queued", "held", "waiting"];
const SETBACKS = ["failed", "cancelled", "skipped"];

/** Gives a Map by name, with the whole workflow as "". Each has its `key`, `holder`, `children` and `state`. */
export function stepTree(steps) {
  const tree = new Map(steps.map((step) => [step.name, { ...step, children: [] }]));
  tree.set("", { name: "", children: [] });
  for (const step of steps) attach(tree, tree.get(step.name));
  tree.get("").children.forEach(assess);
  return tree;
}

// The grid lists no step for an iteration of several steps, nor for a node's later reading.
function attach(tree, step) {
  const dot = step.name.lastIndexOf(".");
  const outer = step.name.slice(0, Math.max(0, dot));
  if (!tree.has(outer)) attach(tree, tree.set(outer, { name: outer, needs: [], children: [], isRound: true }).get(outer));
  Object.assign(step, { key: step.name.slice(dot + 1), holder: tree.get(outer) });
  step.holder.children.push(step);
}

function assess(step) {
  step.children.forEach(assess);
  if (step.isRound) Object.assign(step, together(step.children));
  step.state = stateOf(step);
}

/** The `counts` and the `verdict` of several steps. */
export function together(steps) {
  const counts = {};
  for (const step of steps) for (const [state, count] of Object.entries(step.counts)) counts[state] = (counts[state] ?? 0) + count;
  const verdicts = new Set(steps.map((step) => step.verdict));
  return { counts, verdict: [null, "unsuccessful", "succeeded", "bypassed"].find((each) => verdicts.has(each)) };
}

export function stateOf({ verdict, counts }) {
  if (verdict === "succeeded") return "succeeded";
  if (verdict === "bypassed") return "skipped";
  const [likely, otherwise] = verdict ? [SETBACKS, "failed"] : [UNDER_WAY, "waiting"];
  return likely.find((state) => counts[state]) ?? otherwise;
}

export function endedCount(counts) {
  return ["succeeded", ...SETBACKS].reduce((sum, state) => sum + (counts[state] ?? 0), 0);
}

/** From the whole workflow down to the step. */
export function ancestry(step) {
  return step.holder ? [...ancestry(step.holder), step] : [step];
}

export function isLoop(step) {
  return Boolean(step.unfolds && step.until);
}

export function titleOf(step) {
  if (!/^\d+$/.test(step.key)) return step.key;
  return `${isLoop(step.holder) ? "Iteration" : "Reading"} ${step.key}`;
}

/** Failures that a step has tolerated stand. A DAG's node can always be retried. */
export function canRetry(step) {
  return !ancestry(step).some((each) => each.verdict === "succeeded" && !each.node);
}
