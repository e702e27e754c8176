import { amount, counted, number, sentence, timeSpan, withLocalTimes } from "../../lib/format.js";
import { link, useQuery } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Card, Choice } from "../../ui/layout.js";
import { Empty } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Pager, pageOf } from "../operating/finding.js";
import { ACTIONS } from "../operating/settings.js";
import { Actions, countdown, isBinding, isCurrent, limitsOf } from "./parts.js";

const LISTS = [["", "Current"], ["past", "Past"]];

export function List({ reservations, onChange }) {
  const { isAdmin } = useIdentity();
  const [query, changeQuery] = useQuery();
  const list = query.list === "past" ? "past" : "";
  const listed = list ? reservations.filter((each) => !isCurrent(each)).toReversed() : reservations.filter(isCurrent);
  const columns = [
    { title: "Id", minor: true, class: "muted", cell: (each) => each.id },
    { title: "When", cell: (each) => html`<${When} reservation=${each} />` },
    isAdmin && { title: "Owner", minor: true, cell: (each) => html`<span class="lines">${each.owner}</span>` },
    { title: "State", minor: true, cell: (each) => html`<${State} reservation=${each} />` },
    { title: "CPUs", numeric: true, minor: true, cell: (each) => number(each.cpus) },
    { title: "Price", numeric: true, minor: true, cell: (each) => amount(each.price) },
    { title: "Charged", numeric: true, minor: true, cell: (each) => (each.charged ? amount(each.charged) : "–") },
    !list && { ...ACTIONS, cell: (each) => html`<div class="buttons"><${Actions} reservation=${each} small onChange=${onChange} /></div>` },
  ];
  const empty = list
    ? html`<${Empty} icon="reservations" title="None in the last week" />`
    : html`<${Empty} icon="reservations" title="Nothing is reserved">Ask for an offer above, and confirm it.<//>`;
  const chooser = html`<${Choice} label="Which" options=${LISTS} value=${list} onChange=${(chosen) => changeQuery({ list: chosen, page: null })} />`;
  return html`
    <${Card} title=${isAdmin ? "Everyone's reservations" : "Your reservations"} actions=${chooser} flush>
      <${Table} label="Reservations" columns=${columns.filter(Boolean)} rows=${pageOf(listed, query)} rowKey=${(each) => each.id} empty=${empty} />
      <${Pager} total=${listed.length} />
    <//>`;
}

function When({ reservation }) {
  const { id, owner, start, end, cpus, price, application, at_risk: risk } = reservation;
  const { user } = useIdentity();
  return html`
    <div>${timeSpan(start, end)}</div>
    <p class="muted small lines">${limitsOf(reservation)}</p>
    <div class="narrow-only">
      <p class="muted small">${id}: ${counted(cpus, "CPU")} for ${amount(price)}${owner !== user && ` · ${owner}`}</p>
      <${State} reservation=${reservation} />
    </div>
    ${application && html`<p class="muted small">Made for <a href=${link`/applications/${application}`}>application ${application}</a></p>`}
    ${risk && isBinding(reservation) && html`<p class="small lines risk">${sentence(withLocalTimes(risk))}</p>`}`;
}

function State({ reservation }) {
  const { state, expires, start, end, at_risk: risk } = reservation;
  const [verb, time] = { offered: ["holds for", expires], confirmed: ["starts in", start], active: ["ends in", end] }[state] ?? [];
  return html`
    <div class="row">
      <${Badge} state=${state} />${risk && isBinding(reservation) && html`<${Badge} state="warning">at risk<//>`}
      ${verb && html`<span class="muted small nowrap">${verb} ${countdown(time)}</span>`}
    </div>`;
}
