// How an application stands with its deadline and its budget.

import { api, path } from "../../lib/api.js";
import { gridNow } from "../../lib/clock.js";
import { amount, dateTime, dayTime, duration, withLocalTimes } from "../../lib/format.js";
import { useNow } from "../../lib/live.js";
import { html, useState } from "../../lib/view.js";
import { Card, Facts } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Amend, RaiseBudget } from "./amend.js";
import { useFollowing } from "./following.js";
import { toneOf } from "./level_marks.js";

const LATEST_EVENTS = 50;
const EVENTS_GAP_SECONDS = 3;

export function ServiceLevel({ application, mayManage, onDone }) {
  const { state, service_level: level } = application;
  const actions = mayManage && state === "active" && html`
    <${RaiseBudget} application=${application} onDone=${onDone} small />
    <${Amend} class="small" aria-label="Change the deadline or the budget" application=${application} onDone=${onDone}>Change<//>`;
  const ids = level.reservations.join(", ");
  const facts = [
    ["Workers chosen", level.groups === null ? "Any" : level.groups.map(groupName).join(", ") || "None yet"],
    ["Reservations", ids && (mayManage ? html`<a href=${state === "active" ? "#/reservations" : "#/reservations?list=past"}>${ids}</a>` : ids)],
  ];
  return html`
    <${Card} title="Deadline and budget" actions=${actions}>
      <div class="stack">
        <${Verdict} level=${level} />
        <div class="gauges">
          ${level.deadline && html`<${Deadline} application=${application} />`}
          ${level.budget !== null && html`<${Budget} application=${application} />`}
        </div>
        <${Facts} of=${facts} />
        <div class="level-more">
          <${Assumptions} of=${state === "active" ? level.assumptions : []} />
          <${Events} application=${application} />
        </div>
      </div>
    <//>`;
}

function groupName(group) {
  return group === null ? "Those in no group" : `Group ${group}`;
}

/** What the planner says, here and before a submit. It changes every few seconds, so it is not a live region. */
export function Verdict({ level }) {
  return html`
    <div class="notice" data-state=${toneOf(level)}>
      ${[level.message, level.reserving].filter(Boolean).map((text) => html`<p class="lines capitalised">${withLocalTimes(text)}</p>`)}
    </div>`;
}

export function Assumptions({ of: assumptions }) {
  return assumptions.length > 0 && html`
    <details>
      <summary>What the prediction assumes</summary>
      <ul class="assumptions muted">${assumptions.map((each) => html`<li class="lines capitalised">${each}</li>`)}</ul>
    </details>`;
}

function Deadline({ application: { submitted, ended, service_level: level } }) {
  useNow(!ended);
  const [start, deadline] = [submitted, level.deadline].map(Date.parse);
  const now = ended ? Date.parse(ended) : gridNow();
  const end = ended ? now : level.predicted_end && Math.max(now, Date.parse(level.predicted_end));
  const gap = (time) => duration(Math.max(1, Math.round(Math.abs(deadline - time) / 1000)));
  const note = end ? `${ended ? "Ended" : "Predicted to end"} ${gap(end)} ${end > deadline ? "after" : "before"} it` : "Its end cannot be predicted now";
  return html`
    <${Gauge} label="Deadline" value=${dayTime(deadline)} state=${level.deadline_state} limit=${deadline - start} used=${now - start} predicted=${end ? end - start : 0}
      notes=${[note, !ended && (now < deadline ? `${gap(now)} left` : `${gap(now)} ago`)]} />`;
}

function Budget({ application: { ended, service_level: level } }) {
  const { budget, spent, predicted_cost: predicted } = level;
  return html`
    <${Gauge} label="Budget" value=${amount(budget)} state=${level.budget_state} limit=${budget} used=${spent} predicted=${ended ? 0 : predicted ?? 0}
      notes=${[`${amount(spent)} spent`, !ended && predicted !== null && `${amount(predicted)} predicted in all`]} />`;
}

function Gauge({ label, value, state, limit, used, predicted, notes }) {
  const share = (part) => `${(100 * Math.max(0, part)) / (Math.max(limit, used, predicted) || 1)}%`;
  return html`
    <div class="gauge" role="group" aria-label=${label}>
      <div class="row spread"><span><span class="muted">${label}</span> <strong>${value}</strong></span><${Badge} state=${state}>${state?.replace("-", " ")}<//></div>
      <div class="gauge-bar" data-state=${state} aria-hidden="true">
        <span style=${{ width: share(predicted) }} /><span style=${{ width: share(used) }} /><i style=${{ left: share(limit) }} />
      </div>
      <div class="row spread muted small">${notes.filter(Boolean).map((note) => html`<span>${note}</span>`)}</div>
    </div>`;
}

function Events({ application }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <details onToggle=${(event) => setOpen(event.currentTarget.open)}>
      <summary>Events</summary>
      ${isOpen && html`<${EventList} application=${application} />`}
    </details>`;
}

function EventList({ application: { id, revision } }) {
  const events = useFollowing((signal) => api.get(path`/applications/${id}/events`, {}, { signal }), [id], revision, EVENTS_GAP_SECONDS);
  const line = ({ time, event, user, message }) => html`
    <li>
      <time class="muted small" datetime=${time}>${dateTime(time)}</time>
      <span class="lines"><strong>${event.replaceAll("-", " ")}</strong>${user && ` by ${user}`}${message && html`<span class="muted">: ${withLocalTimes(message)}</span>`}</span>
    </li>`;
  return html`
    <${Loaded} from=${events}>
      ${(all) => html`
        ${all.length > LATEST_EVENTS && html`<p class="muted small">The latest ${LATEST_EVENTS}</p>`}
        <ol class="history" aria-label="Events">${all.slice(-LATEST_EVENTS).map(line)}</ol>`}
    <//>`;
}
