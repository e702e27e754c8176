// All the attempts of one outcome are one path, so thousands cost little. One stop of the keyboard serves them all.

import { counted, dateTime, duration } from "../../lib/format.js";
import { go, link } from "../../lib/router.js";
import { html, useMemo, useRef, useState } from "../../lib/view.js";
import { Badge } from "../../ui/states.js";
import { arrange, barAfter, barAt, ticksOf } from "./lanes.js";
import { useWidth } from "./width.js";

const TICK_WIDTH = 72;
const LEAST_DRAG = 6;
const KEYS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End"];

/** At the end of a bar, so that its colour is not all that tells its outcome. Each is drawn from its middle. */
export const MARKS = {
  succeeded: "",
  running: "m-2-3l3 3l-3 3",
  failed: "m-3-3l6 6m0-6l-6 6",
  lost: "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
  evicted: "m0-3l3 6h-6z",
  cancelled: "m-3 0h6",
};

/** Attempts that are not of `step` are faint. `onPoint` is given the bar that is pointed at, and `onZoom` a view. */
export function Plot({ rows, view, step, pointedKey, onPoint, onZoom }) {
  const [plot, width] = useWidth();
  const placed = useMemo(() => arrange(rows, view, width), [rows, ...view, width]);
  const layers = useMemo(() => layersOf(placed, step), [placed, step]);
  const pointed = useMemo(() => placed.flatMap((row) => row.bars).find((bar) => bar.key === pointedKey), [placed, pointedKey]);
  const outlined = useMemo(() => (pointed?.ranks ? partsOf(pointed, placed) : pointed ? [pointed] : []), [placed, pointed]);
  const [dragged, pointer] = usePointer(placed, onPoint, (xs) => onZoom(xs.map((x) => view[0] + ((view[1] - view[0]) * x) / width)));
  const height = placed.at(-1).top + placed.at(-1).height;
  const ticks = ticksOf(view, Math.max(2, width / TICK_WIDTH)).map((tick) => ({ ...tick, x: (width * (tick.time - view[0])) / (view[1] - view[0]) }));
  const press = (event) => {
    if (event.key === "Enter" && pointed) go(link`/jobs/${pointed.job}`);
    if (!KEYS.includes(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    onPoint(barAfter(placed, pointed, event.key));
  };
  const focus = ({ currentTarget }) => !pointed && currentTarget.matches(":focus-visible") && onPoint(barAfter(placed));
  return html`
    <div class="timeline">
      <div class="timeline-axis" aria-hidden="true">
        ${ticks.filter(({ x }) => x < width - 20).map(({ x, text }) => html`<span style=${{ left: `${x}px` }}>${text}</span>`)}
      </div>
      <div class="timeline-workers">
        ${placed.map((row) => html`
          <div key=${row.worker} style=${{ height: `${row.height}px` }}><a href=${link`/workers/${row.worker}`} title=${row.worker}>${row.worker}</a></div>`)}
      </div>
      <div ref=${plot} class="timeline-plot" tabindex="0" role="application" aria-label="Attempts. The arrow keys move among them, and Enter opens the job"
        onKeyDown=${press} onFocus=${focus} ...${pointer}>
        <svg width="100%" height=${height} aria-hidden="true">
          <path class="timeline-rules" d=${[...ticks.map(({ x }) => `M${Math.round(x) + 0.5},0v${height}`), ...placed.map(({ top }) => `M0,${top + 0.5}h${width}`)].join("")} />
          ${layers.map(({ state, isFaint, bars, marks }) => html`
            <g data-state=${state} data-faint=${isFaint}><path class="timeline-bars" d=${bars} /><path class="timeline-marks" d=${marks} /></g>`)}
          ${outlined.map((bar) => html`<rect class="timeline-pointed" x=${bar.x - 1} y=${bar.y - 1} width=${bar.width + 2} height=${bar.height + 2} />`)}
          ${dragged && html`<rect class="timeline-dragged" x=${dragged[0]} width=${dragged[1] - dragged[0]} height=${height} />`}
        </svg>
      </div>
    </div>
    <div class="timeline-details row small" role="status">
      ${pointed ? html`<${Details} bar=${pointed} />` : html`<span class="muted">Point at an attempt for its details<span class="minor">, or drag across to zoom in</span>.</span>`}
    </div>`;
}

/** Of an MPI attempt, one on each of its workers. */
function partsOf({ job, attempt }, rows) {
  return rows.flatMap((row) => row.bars).filter((bar) => bar.job === job && bar.attempt === attempt);
}

function layersOf(rows, step) {
  const isFaint = (bar) => Boolean(step) && !`${bar.step}.`.startsWith(`${step}.`);
  const order = Object.keys(MARKS);
  return [...Map.groupBy(rows.flatMap((row) => row.bars), (bar) => `${bar.state} ${isFaint(bar)}`).values()]
    .map((bars) => ({
      state: bars[0].state,
      isFaint: isFaint(bars[0]),
      bars: bars.map(({ x, y, width, height }) => `M${x.toFixed(1)},${y}h${width.toFixed(1)}v${height}h-${width.toFixed(1)}z`).join(""),
      marks: bars.map(({ x, y, width, height, state }) => MARKS[state] && `M${(x + width - Math.min(7, width / 2)).toFixed(1)},${y + height / 2}${MARKS[state]}`).join(""),
    }))
    .sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
}

/** Gives the span that is being dragged over, and the handlers. A mouse's click opens a job; a tap only points at it. */
function usePointer(rows, onPoint, onDrag) {
  const [dragged, setDragged] = useState(null);
  const pressedAt = useRef(null);
  const placeOf = ({ currentTarget, clientX, clientY }) => {
    const { left, top, width } = currentTarget.getBoundingClientRect();
    return [Math.min(width, Math.max(0, clientX - left)), clientY - top];
  };
  const spanTo = (x) => (pressedAt.current !== null && Math.abs(x - pressedAt.current) >= LEAST_DRAG ? [x, pressedAt.current].sort((a, b) => a - b) : null);
  const point = (event) => {
    const bar = barAt(rows, ...placeOf(event));
    if (bar) onPoint(bar);
    event.currentTarget.style.cursor = bar ? "pointer" : "";
    setDragged(spanTo(placeOf(event)[0]));
  };
  const onPointerDown = (event) => {
    point(event);
    if (event.pointerType !== "mouse" || event.button !== 0) return;
    [pressedAt.current] = placeOf(event);
    event.currentTarget.setPointerCapture(event.pointerId);
  };
  const onPointerCancel = () => {
    pressedAt.current = null;
    setDragged(null);
  };
  const onPointerUp = (event) => {
    const [span, bar] = [spanTo(placeOf(event)[0]), pressedAt.current !== null && barAt(rows, ...placeOf(event))];
    onPointerCancel();
    if (span) onDrag(span);
    else if (bar) go(link`/jobs/${bar.job}`);
  };
  return [dragged, { onPointerMove: point, onPointerDown, onPointerUp, onPointerCancel }];
}

function Details({ bar: { job, name, attempt, state, worker, ranks, from, to } }) {
  return html`
    <a class="lines" href=${link`/jobs/${job}`}><strong>${name}</strong></a>
    <${Badge} state=${state} />
    <span class="muted lines">${job}, attempt ${attempt}, ${ranks > 0 && `${counted(ranks, "rank")} `}on ${worker} for ${duration((to - from) / 1000)} from ${dateTime(from)}</span>`;
}
