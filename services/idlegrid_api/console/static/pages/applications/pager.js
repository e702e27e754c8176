import { number } from "../../lib/format.js";
import { html, useState } from "../../lib/view.js";

/** The start of the page that has the row at `wanted`, which may be any text from the address. */
export function pageStart(wanted, count, size) {
  const row = Math.max(0, Math.min(Math.floor(Number(wanted)) || 0, count - 1));
  return row - (row % size);
}

/** Its slider reaches any page at once, and asks only for the one at which it is let go. */
export function Pager({ label, start, count, size, unit = "", onChange }) {
  const [dragged, setDragged] = useState(null);
  if (count <= size) return null;
  const [shown, last] = [dragged ?? start, pageStart(count, count, size)];
  const rows = `${number(shown + 1)}–${number(Math.min(shown + size, count))} of ${number(count)} ${unit}`.trim();
  const button = (text, to) => html`
    <button type="button" class="small" aria-disabled=${to < 0 || to > last} onClick=${() => to >= 0 && to <= last && onChange(to)}>${text}</button>`;
  const letGo = (event) => {
    setDragged(null);
    onChange(event.currentTarget.valueAsNumber);
  };
  return html`
    <nav class="place" aria-label=${label}>
      <span class="muted small nowrap" role="status">${rows}</span>
      <input type="range" aria-label="Position" aria-valuetext=${rows} min="0" max=${last} step=${size} value=${shown}
        onInput=${(event) => setDragged(event.currentTarget.valueAsNumber)} onChange=${letGo} onBlur=${() => setDragged(null)} />
      <span class="row">${button("Previous", start - size)}${button("Next", start + size)}</span>
    </nav>`;
}
