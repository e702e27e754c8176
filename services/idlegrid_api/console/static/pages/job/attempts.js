import { amount, duration, number, size } from "../../lib/format.js";
import { useNow } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Card, Figure } from "../../ui/layout.js";
import { Badge } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Ago } from "../../ui/texts.js";
import { Hosts, whereRun } from "./hosts.js";

const UNKNOWN = "–";

/** The accepted attempt, or else the first that is running, or else the latest. */
export function decidingAttempt({ attempts, accepted }) {
  return attempts.find((each) => each.number === accepted) ?? attempts.find((each) => !each.outcome) ?? attempts.at(-1);
}

function secondsOf(attempt, now) {
  if (attempt.outcome && attempt.seconds) return attempt.seconds;
  return attempt.started ? ((attempt.ended ? new Date(attempt.ended) : now) - new Date(attempt.started)) / 1000 : null;
}

export function Use({ attempt }) {
  const seconds = secondsOf(attempt, useNow(!attempt.outcome));
  const { cpu_seconds: cpu, peak_memory: memory, peak_disk: disk, suspended_seconds: suspended } = attempt;
  const unmeasured = attempt.outcome ? "not measured" : "known when it ends";
  const figure = (label, value, format, note) => html`
    <${Figure} label=${label} value=${value ? format(value) : UNKNOWN} note=${value ? note : unmeasured} />`;
  return html`
    <div class="figures">
      ${figure("Run time", seconds, duration, `on ${whereRun(attempt)}${suspended ? `; suspended for ${duration(suspended)}` : ""}`)}
      ${figure("CPU time", cpu, duration, seconds && `${number((100 * cpu) / seconds)}% of one CPU`)}
      ${figure("Peak memory", memory, size)}
      ${figure("Peak disk", disk, size)}
      <${Figure} label="Cost" value=${attempt.cost == null ? UNKNOWN : amount(attempt.cost)} note=${attempt.cost == null && unmeasured} />
    </div>`;
}

export function Attempts({ job, shown, onChoice }) {
  const now = useNow(job.attempts.some((each) => !each.outcome));
  const choose = (each) => html`
    <div class="choice">
      <button type="button" aria-label=${`Show attempt ${each.number}`} aria-pressed=${each === shown}
        onClick=${() => onChoice(each.number)}>${each.number}</button>
    </div>`;
  const columns = [
    { title: "Attempt", cell: job.attempts.length > 1 ? choose : (each) => each.number },
    { title: "Outcome", cell: (each) => html`<${Outcome} attempt=${each} job=${job} />` },
    { title: "Worker", cell: (each) => html`<${Hosts} attempt=${each} />` },
    { title: "Started", minor: true, cell: (each) => html`<${Ago} time=${each.started} />` },
    { title: "Took", numeric: true, minor: true, cell: (each) => (each.started ? duration(secondsOf(each, now)) : UNKNOWN) },
    { title: "Exit code", numeric: true, minor: true, cell: (each) => each.exit_code ?? UNKNOWN },
    { title: "Cost", numeric: true, minor: true, cell: (each) => (each.cost == null ? UNKNOWN : amount(each.cost)) },
  ];
  const note = job.attempts.length > 1 && `The figures, log and outputs above are those of attempt ${shown.number}`;
  return html`
    <${Card} title="Attempts" note=${note} flush>
      <${Table} label="Attempts" columns=${columns} rows=${job.attempts} rowKey=${(each) => each.number} />
    <//>`;
}

function Outcome({ attempt, job }) {
  const votes = job.votes.find((each) => each.attempts.includes(attempt.number));
  const remarks = [
    attempt.message,
    attempt.resumed_from && `resumed from the checkpoint of attempt ${attempt.resumed_from}`,
    votes && `${votes.agreed ? "agreed" : "answered"}: ${votes.summary}`,
    ...attempt.notes,
  ];
  return html`
    <${Badge} state=${attempt.outcome ?? "running"} />
    ${remarks.filter(Boolean).map((remark) => html`<p class="muted small lines">${remark}</p>`)}`;
}
