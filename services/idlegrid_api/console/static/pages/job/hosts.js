// Where an attempt ran. One of an MPI job has `hosts`, each with some of its ranks.

import { amount, counted } from "../../lib/format.js";
import { link } from "../../lib/router.js";
import { html } from "../../lib/view.js";

const SHOWN_AT_FIRST = 6;

export function whereRun(attempt) {
  if (attempt?.hosts?.length > 1) return counted(attempt.hosts.length, "worker");
  return attempt?.ran_on && attempt.ran_on !== attempt.worker ? `${attempt.ran_on} via ${attempt.worker}` : attempt?.worker;
}

export function Hosts({ attempt: { worker, ran_on: ranOn, group, hosts } }) {
  if (!hosts?.length) return html`<${Host} worker=${worker} ranOn=${ranOn} group=${group} />`;
  const line = (host) => html`<${Host} key=${host.worker} ...${host} cost=${hosts.length > 1 ? host.cost : null} />`;
  const more = hosts.slice(SHOWN_AT_FIRST);
  return html`
    ${hosts.slice(0, SHOWN_AT_FIRST).map(line)}
    ${more.length > 0 && html`<details><summary class="small">${counted(more.length, "more worker")}</summary>${more.map(line)}</details>`}`;
}

function Host({ worker, ranOn, first, count, group, cost }) {
  const notes = [
    ranOn !== worker && ranOn && `ran on ${ranOn}`,
    count && (count > 1 ? `ranks ${first}–${first + count - 1}` : `rank ${first}`),
    group && `group ${group}`,
    cost != null && `cost ${amount(cost)}`,
  ];
  return html`
    <div><a class="lines" href=${link`/workers/${worker}`}>${worker}</a> <span class="muted small">${notes.filter(Boolean).join(" · ")}</span></div>`;
}
