// Arrows in SVG, under boxes that are ordinary buttons.

import { useLive } from "../../lib/live.js";
import { html, useState } from "../../lib/view.js";
import { Loaded } from "../../ui/notices.js";
import { useSteady } from "./following.js";
import { BOX, layOut, outlineOf } from "./graph_layout.js";
import { useWidth } from "./width.js";

const LEAST_READABLE = 0.8;
const TALLEST = 560;
const WIDTH_STEP = 50;

/** `box` draws one of the drawing's boxes. The arrows of the one named `chosen` stand out. */
export function Graph({ drawing, chosen, box }) {
  const [frame, room] = useWidth();
  const keys = [outlineOf(drawing), Math.round(room / WIDTH_STEP)];
  const layout = useSteady(useLive(async () => (room ? layOut(drawing, room) : undefined), keys));
  return html`
    <div ref=${frame} class="graph">
      <${Loaded} from=${layout}>${(data) => html`<${Picture} layout=${data} room=${room} boxes=${drawing.boxes} chosen=${chosen} box=${box} />`}<//>
    </div>`;
}

function Picture({ layout: { width, height, places, arrows }, room, boxes, chosen, box }) {
  const [isWhole, setWhole] = useState(false);
  const readable = Math.max(LEAST_READABLE, Math.min(1, room / width));
  const whole = Math.min(1, room / width, TALLEST / height);
  const isLarge = whole < LEAST_READABLE;
  const scale = isLarge && !isWhole ? readable : whole;
  return html`
    ${isLarge && html`<button type="button" class="small graph-zoom" onClick=${() => setWhole(!isWhole)}>${isWhole ? "Zoom in" : "Show it whole"}</button>`}
    <div class="graph-frame" style=${{ maxHeight: `${TALLEST + 1}px` }}>
      <div class="graph-picture" style=${{ width: `${width}px`, height: `${height}px`, zoom: scale }}>
        <svg width=${width} height=${height} aria-hidden="true">
          <marker id="graph-arrowhead" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">
            <path d="M0 0L8 4L0 8z" />
          </marker>
          ${arrows.map(({ from, to, kind, path }) => html`
            <path class="graph-arrow" d=${path} data-kind=${kind} data-chosen=${from === chosen || to === chosen} marker-end="url(#graph-arrowhead)" />`)}
        </svg>
        <ul aria-label="Graph">
          ${boxes.filter((each) => places.has(each.name)).map((each) => html`<li key=${each.name} style=${boxStyle(places.get(each.name))}>${box(each)}</li>`)}
        </ul>
      </div>
    </div>`;
}

function boxStyle({ x, y }) {
  return { left: `${x}px`, top: `${y}px`, width: `${BOX.width}px`, height: `${BOX.height}px` };
}
