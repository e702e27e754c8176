// What stands in for content: that it is on its way, that there is none, or what went wrong.

import { sentence } from "../lib/format.js";
import { html } from "../lib/view.js";
import { Icon } from "./icon.js";

const HEADINGS = { 403: "You may not see this", 404: "Not found" };

/** Its children say how to get some. */
export function Empty({ icon, title, children }) {
  return html`
    <div class="empty">
      ${icon && html`<${Icon} name=${icon} />`}
      <p class="empty-title">${title}</p>
      ${children && html`<div class="empty-help">${children}</div>`}
    </div>`;
}

/** `tone` is `info`, `good`, `warning` or `bad`. */
export function Notice({ tone = "info", children }) {
  return html`<div class="notice" data-state=${tone} role=${tone === "bad" ? "alert" : "status"}>${children}</div>`;
}

export function Problem({ error }) {
  return error && html`<${Notice} tone="bad"><span class="lines">${sentence(error.message)}</span><//>`;
}

/** Gives the data of `useLive` to its child, which is a function. */
export function Loaded({ from: { data, error, reload }, children }) {
  if (data !== undefined) {
    return html`
      ${error && html`<${Notice} tone="warning">This may be out of date: ${error.message}. Trying again.<//>`}
      ${children(data)}`;
  }
  if (!error) return html`<div class="loading" role="status" aria-label="Loading"><span /><span /><span /></div>`;
  return html`
    <div role="alert">
      <${Empty} icon="warning" title=${HEADINGS[error.status] ?? "This could not be loaded"}>
        <p class="lines">${sentence(error.message)}</p>
        <button type="button" onClick=${reload}>Try again</button>
      <//>
    </div>`;
}
