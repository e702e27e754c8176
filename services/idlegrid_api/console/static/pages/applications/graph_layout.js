// Where the boxes and the arrows of a graph go.

import { stateOf, together } from "./step_tree.js";

export const BOX = { width: 196, height: 78 };
const MARGIN = 14;

// The layout blocks the page, for a time that grows faster than the boxes and the ranks that arrows cross.
const MOST_BOXES = 60;
const MOST_CROSSINGS = 400;
const LEAST_GROUP = 3;

/**
 * What to draw of the steps of one workflow, as `{boxes, arrows}`: each step, or if they are too many, groups of
 * like steps, which have `members`. It is null if those are too many as well.
 */
export function drawingOf(steps) {
  const depths = depthsOf(steps);
  const ways = [(step) => step.name, (step) => `${depths.get(step.name)} ${step.key.replace(/\d+/g, "#")}`, (step) => depths.get(step.name)];
  for (const likeness of ways) {
    const boxes = [...Map.groupBy(steps, likeness).values()].flatMap((like) => (like.length < LEAST_GROUP ? like : [groupOf(like)]));
    if (boxes.length > MOST_BOXES) continue;
    const arrows = arrowsBetween(boxes);
    const crossings = arrows.reduce((sum, { from, to }) => sum + depths.get(to) - depths.get(from), 0);
    if (crossings <= MOST_CROSSINGS) return { boxes, arrows };
  }
  return null;
}

/** Each step comes after those that it needs, and the final ones come last. */
function depthsOf(steps) {
  const depths = new Map();
  let deepest = -1;
  for (const step of steps) {
    const depth = 1 + step.needs.reduce((most, need) => Math.max(most, depths.get(need) ?? -1), step.always ? deepest : -1);
    depths.set(step.name, depth);
    if (!step.always) deepest = Math.max(deepest, depth);
  }
  return depths;
}

function groupOf(members) {
  const whole = together(members);
  return { ...whole, name: members[0].name, members, state: stateOf(whole) };
}

function arrowsBetween(boxes) {
  const steps = boxes.flatMap((box) => box.members ?? box);
  const boxOf = new Map(boxes.flatMap((box) => (box.members ?? [box]).map((step) => [step.name, box.name])));
  const needed = new Set(steps.flatMap((step) => (step.always ? [] : step.needs)));
  const last = steps.filter((step) => !step.always && !needed.has(step.name)).map((step) => step.name);
  const arrows = new Map();
  for (const step of steps) {
    for (const need of step.always ? [...step.needs, ...last] : step.needs) {
      const [from, to] = [boxOf.get(need), boxOf.get(step.name)];
      const kind = step.always ? "always" : need === step.each_job ? "each-job" : "needs";
      if (from) arrows.set(`${from} ${to}`, { from, to, kind });
    }
  }
  return [...arrows.values()];
}

/** Equal for drawings that are laid out alike. */
export function outlineOf({ boxes, arrows }) {
  return JSON.stringify([boxes.map((box) => box.name), arrows]);
}

/** Gives `{width, height, places, arrows}`, from left to right unless the other way fits much better into `room`. */
export async function layOut(drawing, room) {
  const dagre = await import("../../vendor/dagre/dagre.esm.js");
  const across = place(dagre, drawing, "LR");
  if (across.width * 0.8 <= room) return across;
  const down = place(dagre, drawing, "TB");
  return down.width < across.width ? down : across;
}

function place({ Graph, layout }, { boxes, arrows }, rankdir) {
  const graph = new Graph().setGraph({ rankdir, nodesep: 18, edgesep: 10, ranksep: rankdir === "LR" ? 56 : 36 });
  // It keeps its nodes in plain objects, and a step may be named `constructor`.
  const id = (name) => `step ${name}`;
  for (const box of boxes) graph.setNode(id(box.name), { ...BOX });
  // This way round, steps that are side by side keep their order.
  for (const { from, to } of arrows.toReversed()) graph.setEdge(id(from), id(to), {});
  layout(graph);
  const centre = (name) => graph.node(id(name));
  const corner = (name, way) => ({ x: centre(name).x + (way * BOX.width) / 2, y: centre(name).y + (way * BOX.height) / 2 });
  const [dx, dy] = rankdir === "LR" ? [BOX.width / 2, 0] : [0, BOX.height / 2];
  const through = ({ x, y }) => [{ x: x - dx, y: y - dy }, { x: x + dx, y: y + dy }];
  // Of dagre's points, every other one is in a rank that the arrow has to get through.
  const passes = (from, to) => graph.edge(id(from), id(to)).points.slice(1, -1).filter((_, at) => at % 2);
  const routes = arrows.map(({ from, to }) => [centre(from), ...passes(from, to), centre(to)].flatMap(through).slice(1, -1));
  // Its own width and height leave out the arrows that go round the outside.
  const { shift, ...size } = frame([...routes.flat(), ...boxes.flatMap(({ name }) => [corner(name, -1), corner(name, 1)])]);
  return {
    ...size,
    places: new Map(boxes.map(({ name }) => [name, shift(corner(name, -1))])),
    arrows: arrows.map((arrow, at) => ({ ...arrow, path: curve(routes[at].map(shift), rankdir) })),
  };
}

function frame(points) {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [left, top] = [Math.min(...xs) - MARGIN, Math.min(...ys) - MARGIN];
  return { width: Math.max(...xs) + MARGIN - left, height: Math.max(...ys) + MARGIN - top, shift: ({ x, y }) => ({ x: x - left, y: y - top }) };
}

function curve(points, rankdir) {
  const bends = points.slice(1).map((to, at) => {
    const from = points[at];
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    return `C${rankdir === "LR" ? [x, from.y, x, to.y] : [from.x, y, to.x, y]} ${to.x},${to.y}`;
  });
  return `M${points[0].x},${points[0].y}${bends.join("")}`;
}
