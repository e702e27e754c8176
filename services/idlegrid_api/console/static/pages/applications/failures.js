import { api, path } from "../../lib/api.js";
import { counted, number, sentence } from "../../lib/format.js";
import { link } from "../../lib/router.js";
import { html, useState } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { useFollowing } from "./following.js";
import { Remedy } from "./remedy.js";

const SHOWN_AT_FIRST = 4;
const GAP_SECONDS = 5;

export function Failures({ application, tree, mayManage, onDone }) {
  const { id, counts, ended } = application;
  const [isWhole, setWhole] = useState(false);
  const load = (signal) => api.get(path`/applications/${id}/failures`, {}, { signal });
  const failures = useFollowing(load, [id], `${counts.failed} ${counts.held} ${ended}`, ended ? 1 : GAP_SECONDS);
  // What a user or their budget has put on hold has not gone wrong.
  const causes = failures.data?.causes.filter((cause) => !["held", "over-budget"].includes(cause.reason)) ?? [];
  if (!causes.length && (failures.data || !counts.failed)) return null;
  const done = () => {
    failures.reload();
    onDone();
  };
  const { sampled, examined } = failures.data ?? {};
  const line = (cause) => html`
    <${Cause} key=${keyOf(cause)} cause=${cause} isEstimate=${sampled} hasSteps=${tree.size > 2}>
      ${mayManage && html`<${Remedy} application=${application} tree=${tree} cause=${cause} isSampled=${sampled} onDone=${done} />`}
    <//>`;
  const more = causes.length > SHOWN_AT_FIRST && html`
    <button type="button" class="small" aria-expanded=${isWhole} onClick=${() => setWhole(!isWhole)}>
      ${isWhole ? "Show fewer" : `Show all ${causes.length} causes`}
    </button>`;
  return html`
    <${Card} title="Failures" note=${sampled ? `By cause, estimated from ${counted(examined, "job")}` : "By cause"} actions=${more} flush>
      <${Loaded} from=${failures}>${() => html`<ul class="causes">${(isWhole ? causes : causes.slice(0, SHOWN_AT_FIRST)).map(line)}</ul>`}<//>
    <//>`;
}

// It must outlast new examples, or a dialog would close while it is being filled in.
function keyOf({ state, reason, exit_code: code, signal, steps, stderr }) {
  return [state, reason, code, signal, `${steps[0]} ${stderr}`.replace(/\d+/g, "#")].join(" ");
}

function Cause({ cause, isEstimate, hasSteps, children }) {
  const examples = cause.examples.map((id, at) => html`${at > 0 && ", "}<a href=${link`/jobs/${id}`}>${id}</a>`);
  const [worker] = Object.keys(cause.workers);
  const where = cause.worker_count > 1 ? ` on ${counted(cause.worker_count, "worker")}` : worker && ` on ${worker}`;
  return html`
    <li>
      <div class="cause-count"><strong>${isEstimate && "≈"}${number(cause.count)}</strong> <span class="muted small">${cause.count === 1 ? "job" : "jobs"}</span></div>
      <div class="cause">
        <div class="row">
          <${Badge} state=${cause.state}>${cause.state === "held" && "held: "}${cause.reason ?? "failed"}<//>
          <span class="lines">${sentence(cause.message ?? "")}</span>
        </div>
        ${cause.stderr && html`<code class="lines">${cause.stderr}</code>`}
        <div class="muted small lines">${cause.count > cause.examples.length && "Such as "}${examples}${hasSteps && ` in ${cause.steps.join(", ")}`}${where}</div>
      </div>
      ${children}
    </li>`;
}
