// The frames that pages are made of.

import { html, useEffect } from "../lib/view.js";

/** `trail` is the pages above it, each as `[text, href]`. */
export function Page({ title, badge, summary, trail = [], actions, children }) {
  useEffect(() => {
    document.title = `${title} · idlegrid`;
  }, [title]);
  return html`
    <header class="page-head">
      <div class="page-name">
        ${trail.length > 0 && html`
          <nav class="trail" aria-label="Above this page">${trail.map(([text, href]) => html`<a href=${href}>${text}</a>`)}</nav>`}
        <div class="row"><h1>${title}</h1>${badge}</div>
        ${summary && html`<div class="muted">${summary}</div>`}
      </div>
      ${actions && html`<div class="row">${actions}</div>`}
    </header>
    <div class="stack">${children}</div>`;
}

/** With `flush`, the content reaches the edges, as a table should. */
export function Card({ title, note, actions, flush = false, children }) {
  return html`
    <section class="card" aria-label=${title}>
      ${(title || actions) && html`
        <header class="card-head">
          <div>${title && html`<h2>${title}</h2>`}${note && html`<p class="muted small">${note}</p>`}</div>
          ${actions && html`<div class="row">${actions}</div>`}
        </header>`}
      <div class=${flush ? "card-flush" : "card-body"}>${children}</div>
    </section>`;
}

/** A headline figure. Put several in a `div.figures`. */
export function Figure({ label, value, note }) {
  return html`
    <div class="card figure" role="group" aria-label=${label}>
      <div class="muted small">${label}</div>
      <div class="figure-value">${value}</div>
      ${note && html`<div class="muted small">${note}</div>`}
    </div>`;
}

/** `of` is a list of `[name, value]`. Those with no value are left out. */
export function Facts({ of }) {
  const known = of.filter(([, value]) => value != null && value !== false && value !== "");
  return html`<dl class="facts">${known.map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

/** One of a few. `options` is a list of `[value, text]`. */
export function Choice({ label, options, value, onChange }) {
  return html`
    <div class="choice" role="group" aria-label=${label}>
      ${options.map(([each, text]) => html`
        <button type="button" key=${each} aria-pressed=${each === value} onClick=${() => onChange(each)}>${text}</button>`)}
    </div>`;
}
