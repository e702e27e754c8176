import { api, path } from "../../lib/api.js";
import { counted, number } from "../../lib/format.js";
import { useNow } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { html, useMemo, useRef, useState } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { useFollowing } from "./following.js";
import { extentOf, rowsOf, viewAround } from "./lanes.js";
import { Pager, pageStart } from "./pager.js";
import { MARKS, Plot } from "./timeline_plot.js";

const MOST_ATTEMPTS = 3000;
const WORKERS_A_PAGE = 16;
// The more attempts there are, the more seldom they are read.
const ATTEMPTS_A_SECOND = 300;

export function Timeline({ application: { id, revision, ended }, tree }) {
  const [gap, setGap] = useState(1);
  const load = async (signal) => {
    const answer = await api.get(path`/applications/${id}/timeline`, { limit: MOST_ATTEMPTS }, { signal });
    setGap(Math.max(2, answer.attempts.length / ATTEMPTS_A_SECOND));
    return { ...answer, revision, lag: Date.now() - Date.parse(answer.now) };
  };
  const timeline = useFollowing(load, [id], revision, ended ? 1 : gap);
  const [{ step }] = useQuery();
  const { attempts = [], truncated } = timeline.data ?? {};
  const count = useMemo(() => distinct(attempts).length, [attempts]);
  const note = count > 0 && `${truncated ? "The latest " : ""}${counted(count, "attempt")}, by worker`;
  return html`
    <${Card} title="Timeline" note=${note} flush>
      <${Loaded} from=${timeline}>
        ${(data) => (attempts.length
          ? html`<${Chart} timeline=${data} isCurrent=${data.revision === revision} step=${tree.has(step) && step} />`
          : html`<${Empty} title=${ended ? "No attempts" : "Nothing has run yet"}>Each run of a job on a worker is drawn here.<//>`)}
      <//>
    <//>`;
}

/** An MPI attempt is listed for each of its workers. */
function distinct(attempts) {
  return [...new Map(attempts.map((each) => [`${each.job} ${each.attempt}`, each])).values()];
}

/** By the grid's clock, which is `lag` behind this one. It stops at a change, since what was running may have ended. */
function useRunningUntil({ attempts, now, lag }, isCurrent) {
  const isTicking = isCurrent && attempts.some((each) => !each.outcome);
  const [until, here] = [useRef(0), useNow(isTicking, 2)];
  if (isTicking) until.current = Math.floor((here - lag) / 1000) * 1000;
  return Math.max(until.current, Date.parse(now));
}

function Chart({ timeline, isCurrent, step }) {
  const { attempts } = timeline;
  const now = useRunningUntil(timeline, isCurrent);
  const rows = useMemo(() => rowsOf(attempts, now), [attempts, now]);
  const extent = useMemo(() => extentOf(rows), [rows]);
  const [zoomed, setZoomed] = useState(null);
  const [pointed, setPointed] = useState({});
  const [wanted, setStart] = useState(0);
  const start = pageStart(wanted, rows.length, WORKERS_A_PAGE);
  const shown = useMemo(() => rows.slice(start, start + WORKERS_A_PAGE), [rows, start]);
  const [from, to] = zoomed ?? extent;
  const point = (bar) => bar && bar.key !== pointed.key && setPointed(bar);
  const zoomIn = () => {
    const middle = (pointed.from + pointed.to) / 2;
    setZoomed(viewAround(middle >= from && middle <= to ? middle : (from + to) / 2, (to - from) / 3, extent));
  };
  return html`
    <div class="timeline-tools row spread">
      <${Key} attempts=${attempts} />
      <div class="row">
        <button type="button" class="small" onClick=${zoomIn}>Zoom in</button>
        <button type="button" class="small" aria-disabled=${!zoomed} onClick=${() => setZoomed(null)}>Show all</button>
      </div>
    </div>
    <${Plot} rows=${shown} view=${[from, to]} step=${step} pointedKey=${pointed.key} onPoint=${point}
      onZoom=${([first, last]) => setZoomed(viewAround((first + last) / 2, last - first, extent))} />
    <${Pager} label="Pages of workers" start=${start} count=${rows.length} size=${WORKERS_A_PAGE} unit="workers" onChange=${setStart} />`;
}

function Key({ attempts }) {
  const byState = useMemo(() => Map.groupBy(distinct(attempts), (each) => each.outcome ?? "running"), [attempts]);
  return html`
    <ul class="legend timeline-key">
      ${Object.entries(MARKS).filter(([state]) => byState.has(state)).map(([state, mark]) => html`
        <li key=${state} data-state=${state}>
          <svg width="20" height="12" aria-hidden="true"><path class="timeline-bars" d="M0,0h20v12h-20z" /><path class="timeline-marks" d=${`M13,6${mark}`} /></svg>
          <strong>${number(byState.get(state).length)}</strong> ${state}
        </li>`)}
    </ul>`;
}
