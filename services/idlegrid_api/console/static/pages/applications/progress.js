import { api, path, queryText } from "../../lib/api.js";
import { amount, counted, dateTime, duration, number, total } from "../../lib/format.js";
import { useLive, useNow } from "../../lib/live.js";
import { link } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html, useEffect, useMemo, useState } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Legend, StateBar } from "../../ui/states.js";
import { Explanation } from "../job/why.js";
import { dayText } from "../usage/ranges.js";
import { endedCount } from "./step_tree.js";

// Between two steps nothing runs for a moment, and that needs no explaining.
const LULL_MS = 2000;
const NO_OBSTACLE = ["running", "ended"];

export function Progress({ application }) {
  const { counts, submitted, ended, reused } = application;
  const now = useNow(!ended);
  const elapsed = ((ended ? new Date(ended) : now) - new Date(submitted)) / 1000;
  const share = Math.floor((100 * endedCount(counts)) / (total(counts) || 1));
  return html`
    <section class="card progress" aria-label="Progress">
      <div class="progress-figures">
        <${Headline} label="Jobs ended" value=${`${share}%`} note=${`${number(endedCount(counts))} of ${counted(total(counts), "job")}`} />
        <${Headline} label=${ended ? "Took" : "So far"} value=${duration(ended ? elapsed : Math.max(1, Math.round(elapsed)))}
          note=${ended ? `until ${dateTime(ended)}` : `since ${dateTime(submitted)}`} />
        ${!ended && html`<${TimeLeft} application=${application} now=${now} />`}
        <${Cost} application=${application} />
        ${reused > 0 && html`<${Headline} label="Reused" value=${number(reused)} note="earlier results" />`}
      </div>
      <${StateBar} counts=${counts} />
      <${Legend} counts=${counts} />
    </section>`;
}

function TimeLeft({ application, now }) {
  const { seconds_left: predicted, stalled, counts } = application;
  const end = useMemo(() => Date.now() + predicted * 1000, [application]);
  if (predicted === null) {
    const note = stalled ? "its jobs are held" : counts.running ? "too soon to tell" : "nothing is running";
    return html`<${Headline} label="Time left" value="–" note=${note} />`;
  }
  return html`<${Headline} label="Time left" value=${duration(Math.max(1, Math.round((end - now) / 1000)))} note=${`until about ${dateTime(end)}`} />`;
}

function Cost({ application: { id, owner, submitted, ended, cost, service_level: level } }) {
  const { user, isAdmin } = useIdentity();
  const report = `#/usage${queryText({ application: id, by: "group", from: dayText(submitted) })}`;
  const what = ended ? "in all" : level ? "so far" : "of the attempts that have ended";
  return html`<${Headline} label="Cost" value=${amount(level?.spent ?? cost)} note=${isAdmin || user === owner ? html`<a href=${report}>${what}</a>` : what} />`;
}

function Headline({ label, value, note }) {
  return html`
    <div role="group" aria-label=${label}>
      <div class="muted small">${label}</div>
      <div class="figure-value">${value}</div>
      <div class="muted small">${note}</div>
    </div>`;
}

/** Whether nothing has been running, nor ending, for a while. */
function useLull({ state, counts, stalled, submitted }) {
  const lull = state === "active" && !counts.running ? endedCount(counts) : null;
  const [lasting, setLasting] = useState(Date.now() - new Date(submitted) > LULL_MS ? lull : null);
  useEffect(() => {
    if (lull !== lasting) setLasting(null);
    const timer = setTimeout(() => setLasting(lull), LULL_MS);
    return () => clearTimeout(timer);
  }, [lull]);
  return stalled || (lull !== null && lull === lasting);
}

export function Waiting({ application }) {
  const { id, stalled } = application;
  const isLasting = useLull(application) && !application.service_level?.held;
  const load = async (signal) => (isLasting ? api.get(path`/applications/${id}/why`, {}, { signal }) : null);
  const { data: why } = useLive(load, [id, isLasting, stalled], { every: 5 });
  if (!why || NO_OBSTACLE.includes(why.reason)) return null;
  return html`
    <${Card} title="Why it is waiting" note=${html`Of job <a href=${link`/jobs/${why.subject}`}>${why.subject}</a>`}>
      <${Explanation} of=${why} />
    <//>`;
}
