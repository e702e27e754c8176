import { amount, duration, number, total } from "../../lib/format.js";
import { useNow } from "../../lib/live.js";
import { link } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Empty } from "../../ui/notices.js";
import { Badge, StateBar } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Ago, Copyable } from "../../ui/texts.js";
import { LevelMarks } from "./level_marks.js";

const ENDED = ["succeeded", "failed", "cancelled", "skipped"];

export function ApplicationTable({ applications, showsOwner = false, empty }) {
  const columns = [
    { title: "Application", class: "listed-name", cell: (status) => html`<${Name} status=${status} />` },
    showsOwner && { title: "Owner", minor: true, cell: (status) => html`<span class="clipped">${status.owner}</span>` },
    { title: "State", cell: (status) => html`<${State} status=${status} />` },
    { title: "Progress", class: "listed-progress", cell: (status) => html`<${Progress} counts=${status.counts} />` },
    { title: "Jobs", minor: true, numeric: true, cell: (status) => number(total(status.counts)) },
    { title: "Cost", minor: true, numeric: true, cell: (status) => amount(status.service_level?.spent ?? status.cost) },
    { title: "Time", minor: true, class: "listed-time", cell: (status) => html`<${Time} status=${status} />` },
    { title: "Submitted", minor: true, numeric: true, class: "muted", cell: (status) => html`<${Ago} time=${status.submitted} />` },
  ];
  return html`<${Table} label="Applications" columns=${columns.filter(Boolean)} rows=${applications} rowKey=${(status) => status.id} empty=${empty} />`;
}

export function NoApplications() {
  return html`
    <${Empty} icon="applications" title="You have submitted nothing yet">
      <p><a href="#/submit">Submit a command or a workflow</a> here, or try this in a terminal:</p>
      <${Copyable} text="idlegrid run --array 1-100 -- echo {index}" />
    <//>`;
}

function Name({ status }) {
  return html`
    <div>
      <a href=${link`/applications/${status.id}`} title=${status.name}>${status.name.trim() || "Unnamed"}</a>
      <span class="muted small">${status.id}</span>
    </div>`;
}

function State({ status }) {
  return html`<div class="listed-state"><${Badge} state=${status.stalled ? "held" : status.state} /><${LevelMarks} level=${status.service_level} /></div>`;
}

function Progress({ counts }) {
  const ended = ENDED.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
  const percent = Math.floor((100 * ended) / (total(counts) || 1));
  return html`<div><${StateBar} counts=${counts} /><span class="muted small">${percent}%</span></div>`;
}

// It counts down by itself, since a long job gives no news.
function Time({ status }) {
  const now = useNow(status.seconds_left != null);
  if (status.ended) return html`<span class="muted">took ${duration((new Date(status.ended) - new Date(status.submitted)) / 1000)}</span>`;
  if (status.seconds_left == null) return null;
  const left = status.seconds_left - (now - status.heard) / 1000;
  return left > 0 ? `about ${duration(roughly(left))} left` : "any moment now";
}

/** No finer than a prediction deserves. */
function roughly(seconds) {
  const unit = seconds < 60 ? 1 : seconds < 600 ? 10 : 60;
  return Math.ceil(seconds / unit) * unit;
}
