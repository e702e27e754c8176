// What the grid said to a request: an offer, or what it could do instead.

import { secondsUntil } from "../../lib/clock.js";
import { amount, counted, sentence, timeSpan, withLocalTimes } from "../../lib/format.js";
import { html, useEffect, useRef } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Actions, countdown, lengthOf, limitsOf } from "./parts.js";

export function Answer({ answer, isBusy, onChange, onAskAgain }) {
  const element = useRef();
  // The button that was pressed may be gone, and on a phone the answer is below the form.
  useEffect(() => {
    if (answer && !isBusy && (!answer.id || answer.state === "offered" || document.activeElement === document.body)) element.current.focus();
  }, [answer?.id, answer?.state, isBusy]);
  const title = !answer ? "Offer" : answer.id ? `Reservation ${answer.id}` : "Not possible";
  return html`
    <div ref=${element} class="answer" role="group" aria-label="Answer" aria-busy=${isBusy} tabindex="-1">
      <${Card} title=${title} actions=${answer?.id && html`<${Badge} state=${answer.state} />`}>
        <div class="stack">
          ${!answer && html`<p class="muted">The grid answers with a price, or with the nearest times that are possible. Nothing binds you until you confirm.</p>`}
          ${answer?.id && html`<${Offer} reservation=${answer} onChange=${onChange} onAskAgain=${onAskAgain} />`}
          ${answer && !answer.id && html`<${Instead} declined=${answer} onAskAgain=${onAskAgain} />`}
        </div>
      <//>
    </div>`;
}

function Offer({ reservation, onChange, onAskAgain }) {
  const { state, cpus, start, end, price, created, expires } = reservation;
  return html`
    <div>
      <div class="figure-value">${amount(price)} <span class="muted preview-more">for ${counted(cpus, "CPU")} and ${lengthOf(reservation)}</span></div>
      <p>${timeSpan(start, end)}</p>
      <p class="muted small lines">${limitsOf(reservation)}</p>
    </div>
    ${state === "offered" && html`
      <div>
        <progress aria-hidden="true" max=${(new Date(expires) - new Date(created)) / 1000} value=${secondsUntil(expires)} />
        <p class="muted small">It holds for <span role="timer">${countdown(expires)}</span>. Once confirmed, it is charged as its time passes, used or not.</p>
      </div>`}
    ${state === "lapsed" && html`<${Notice} tone="warning">This offer was not confirmed in time, and holds nothing now.<//>`}
    <div class="row">
      <${Actions} reservation=${reservation} onChange=${onChange} />
      ${state === "lapsed" && html`<button type="button" onClick=${() => onAskAgain({})}>Ask again</button>`}
    </div>`;
}

function Instead({ declined: { message, alternatives, most_cpus: most, cpus, start, end }, onAskAgain }) {
  const option = (changes, what, note) => html`
    <li><button type="button" onClick=${() => onAskAgain(changes)}><span>${what}</span><span class="muted small">${note}</span></button></li>`;
  const options = [
    ...alternatives.map((each) => option({ start: each.start }, timeSpan(each.start, each.end), `${counted(cpus, "CPU")} for ${amount(each.price)}`)),
    ...(most > 0 && most < cpus ? [option({ cpus: most }, timeSpan(start, end), `only ${counted(most, "CPU")}`)] : []),
  ];
  return html`
    <${Notice} tone="warning"><span class="lines">${sentence(withLocalTimes(message))}</span><//>
    ${options.length > 0 && html`<div><p class="muted small">Ask for one of these instead</p><ul class="alternatives" aria-label="Alternatives">${options}</ul></div>`}`;
}
