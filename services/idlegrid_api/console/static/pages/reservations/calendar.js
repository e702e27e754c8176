// The next reservations, each a bar in time. The list says the same in words.

import { gridNow } from "../../lib/clock.js";
import { counted, timeSpan } from "../../lib/format.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { ticksOf } from "../applications/lanes.js";
import { useWidth } from "../applications/width.js";
import { isBinding } from "./parts.js";

const MOST = 12;
const TICK_WIDTH = 84;
const MARGIN = 0.03;

export function Calendar({ reservations }) {
  const { user } = useIdentity();
  const [axis, width] = useWidth();
  const shown = reservations.slice(0, MOST);
  const now = gridNow();
  const [first, last] = [Math.min(now, ...shown.map((each) => Date.parse(each.start))), Math.max(...shown.map((each) => Date.parse(each.end)))];
  const [from, to] = [first - MARGIN * (last - first), last + MARGIN * (last - first)];
  const share = (time) => (new Date(time) - from) / (to - from);
  const at = (time) => `${100 * share(time)}%`;
  const ticks = ticksOf([from, to], Math.max(2, width / TICK_WIDTH)).filter(({ time }) => Math.abs(share(time) - 0.5) * width < width / 2 - 20);
  return html`
    <${Card} title="Over time" note=${reservations.length > MOST && `The first ${MOST} of ${reservations.length}`}>
      <div class="calendar small" role="img" aria-label=${`${counted(shown.length, "reservation")} over time`}>
        <div ref=${axis} class="timeline-axis">${ticks.map(({ time, text }) => html`<span style=${{ left: at(time) }}>${text}</span>`)}</div>
        ${shown.map((each) => html`
          <div key=${`name ${each.id}`} class="calendar-name">
            <span class="muted">${each.id}:</span> <strong>${counted(each.cpus, "CPU")}</strong>${each.owner !== user && html` <span class="muted">${each.owner}</span>`}
          </div>
          <div key=${each.id} class="calendar-row">
            ${ticks.map(({ time }) => html`<i style=${{ left: at(time) }} />`)}
            <span data-state=${each.at_risk && isBinding(each) ? "warning" : each.state} title=${`${each.state}: ${timeSpan(each.start, each.end)}`}
              style=${{ left: at(each.start), width: `${100 * (share(each.end) - share(each.start))}%` }} />
            <i class="calendar-now" style=${{ left: at(now) }} />
          </div>`)}
        <div class="timeline-axis calendar-foot"><span style=${{ left: at(now) }}>now</span></div>
      </div>
    <//>`;
}
