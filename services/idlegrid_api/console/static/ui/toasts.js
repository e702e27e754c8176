import { Store, useStore } from "../lib/store.js";
import { html } from "../lib/view.js";
import { Icon } from "./icon.js";

const SHOWN_MS = 5000;
const MOST = 4;

const toasts = new Store([]);

/** Any but a `good` one stays until it is closed. */
export function toast(text, tone = "good") {
  const shown = { text, tone };
  toasts.set([...toasts.value.filter((each) => each.text !== text), shown].slice(-MOST));
  if (tone === "good") setTimeout(() => dismiss(shown), SHOWN_MS);
}

function dismiss(shown) {
  toasts.set(toasts.value.filter((each) => each !== shown));
}

export function Toasts() {
  return html`
    <div class="toasts" aria-live="polite">
      ${useStore(toasts).map((each) => html`
        <div class="toast" key=${each.text} data-state=${each.tone}>
          <span class="lines">${each.text}</span>
          <button type="button" class="quiet" aria-label="Dismiss" onClick=${() => dismiss(each)}><${Icon} name="close" /></button>
        </div>`)}
    </div>`;
}
