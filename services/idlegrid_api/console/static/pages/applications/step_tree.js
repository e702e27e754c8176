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

/** What lies within a step. A node's own jobs are no step of the grid's, and its scripts have no `needs`. */
export function stepsWithin(step) {
  if (!step.node || !step.children.some(isScript)) return step.children;
  const [pre, post] = ["pre", "post"].map((key) => step.children.filter((each) => isScript(each) && each.key === key));
  const body = [...ownJobs(step), ...step.children.filter((each) => !isScript(each))];
  const needed = new Set(body.flatMap((each) => each.needs));
  const after = (steps, earlier) => steps.map((each) => (each.needs.length ? each : { ...each, needs: earlier.map(({ name }) => name) }));
  return [...pre, ...after(body, pre), ...after(post, body.length ? body.filter((each) => !needed.has(each.name)) : pre)];
}

function ownJobs(node) {
  const inner = together(node.children).counts;
  const counts = Object.fromEntries(Object.entries(node.counts).map(([state, count]) => [state, count - (inner[state] ?? 0)]));
  const state = [...UNDER_WAY, ...SETBACKS, "succeeded"].find((each) => counts[each]);
  return state ? [{ ...node, counts, state, needs: [], children: [], always: false }] : [];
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

export function isScript(step) {
  return Boolean(step.holder.node) && !step.node && ["pre", "post"].includes(step.key);
}

export function titleOf(step) {
  if (isScript(step)) return `${step.key.toUpperCase()} script`;
  if (!/^\d+$/.test(step.key)) return step.key;
  return `${isLoop(step.holder) ? "Iteration" : "Reading"} ${step.key}`;
}

/** Failures that a step has tolerated stand. A DAG's node can always be retried. */
export function canRetry(step) {
  return !ancestry(step).some((each) => each.verdict === "succeeded" && !each.node);
}
