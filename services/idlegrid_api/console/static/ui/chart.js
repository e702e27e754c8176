import { dateTime, number } from "../lib/format.js";
import { Store, useStore } from "../lib/store.js";
import { theme } from "../lib/theme.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { createPlot, stacked } from "./plot.js";

const darkness = matchMedia("(prefers-color-scheme: dark)");
const isSystemDark = new Store(darkness.matches);
darkness.addEventListener("change", () => isSystemDark.set(darkness.matches));

/**
 * Each of the `series` is `{name, colour, values, isRare}`. They are lines over `times`, which are in seconds, or else
 * `bars`, each of which is `{tick, heading}`. The arrow keys move along it.
 */
export function Chart({ label, unit = "", bars, times = bars.map((_, at) => at), series, isWhole = false, format = figure }) {
  const [element, plot] = [useRef(), useRef()];
  const [point, setPoint] = useState(null);
  const look = [useStore(theme), useStore(isSystemDark), series.map((each) => each.name).join(), bars?.map((each) => each.tick).join()];
  useLayoutEffect(() => {
    plot.current = createPlot(element.current, { series, bars, isWhole, onPoint: setPoint }, stacked(times, series));
    return () => plot.current.destroy();
  }, look);
  useLayoutEffect(() => plot.current.setData(stacked(times, series)), [times, series]);

  const moveTo = (at) => plot.current.setCursor(at == null ? { left: -10, top: -10 } : { left: plot.current.valToPos(times[at], "x"), top: 1 });
  const move = (event) => {
    const [last, from] = [times.length - 1, point ?? times.length];
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
    if (event.key === "Escape") moveTo(null);
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(Math.max(0, Math.min(last, to)));
  };
  const shown = point == null ? null : Math.min(point, times.length - 1);
  return html`
    <div class="chart">
      <div ref=${element} role="img" tabindex="0" aria-label=${`${label}. ${inWords(series, format)} The arrow keys read it point by point.`}
        onKeyDown=${move} onBlur=${() => moveTo(null)} />
      <div role="status">
        ${shown != null && html`
          <${Reading} heading=${bars?.[shown].heading ?? dateTime(times[shown] * 1000)} series=${series} unit=${unit} at=${shown} format=${format} />`}
      </div>
    </div>`;
}

export function ChartLegend({ series }) {
  return html`<ul class="legend small">${series.map(({ name, colour }) => html`<li key=${name} style=${{ "--state": colour }}>${name}</li>`)}</ul>`;
}

/** It keeps to the side that the pointer is not on. */
function Reading({ heading, series, unit, at, format }) {
  return html`
    <div class="chart-reading small" data-side=${at < series[0].values.length / 2 ? "right" : "left"}>
      <div class="muted">${heading}</div>
      <ul class="legend">
        ${series.toReversed().map(({ name, colour, values }) => html`
          <li key=${name} style=${{ "--state": colour }}><strong>${format(values[at])}</strong> ${name} ${unit}</li>`)}
      </ul>
    </div>`;
}

function inWords(series, format) {
  return series.map(({ name, values }) => {
    const known = values.filter((value) => value != null);
    return `${name}: ${format(known.at(-1))} last, ${format(Math.max(0, ...known))} at most.`;
  }).join(" ");
}

/** With no more decimals than its size deserves. */
export function figure(value) {
  return value == null ? "unknown" : number(value, value < 1 ? 2 : value < 100 ? 1 : 0);
}
