import { download, save } from "../../lib/downloads.js";
import { size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Icon } from "../../ui/icon.js";
import { Card, Choice } from "../../ui/layout.js";
import { Empty, Loaded } from "../../ui/notices.js";
import { Copyable } from "../../ui/texts.js";
import { KEPT_BYTES, LogTail } from "./log_tail.js";

const STREAMS = ["stdout", "stderr"];
// Only the last block changes as the log grows, so a selection in the others stays.
const BLOCK_LINES = 50;

export function Logs({ job, attempt, application }) {
  const [query, changeQuery] = useQuery();
  const hasOnlyErrors = attempt.stderr?.size && (attempt.outcome === "failed" || !attempt.stdout?.size);
  const stream = STREAMS.includes(query.stream) ? query.stream : hasOnlyErrors ? "stderr" : "stdout";
  const tail = useMemo(() => new LogTail(job.id, attempt.number, stream), [job.id, attempt.number, stream]);
  if (job.encrypted) {
    return html`
      <${Card} title="Log">
        <div class="field"><p class="muted">It is encrypted. This decrypts it:</p><${Copyable} text=${`idlegrid logs -f ${job.id}`} /></div>
      <//>`;
  }
  const saveWhole = async () => {
    const [name, sha256] = [`${job.id}.${stream}.txt`, attempt[stream]?.sha256];
    if (sha256) await download({ path: name, sha256 }, application);
    else save(await (await tail.open()).blob(), name);
  };
  const options = STREAMS.map((each) => [each, attempt[each]?.size ? `${each} · ${size(attempt[each].size)}` : each]);
  const actions = html`
    <${Choice} label="Stream" options=${options} value=${stream} onChange=${(value) => changeQuery({ stream: value })} />
    <${Action} class="small" aria-label="Download the log" run=${saveWhole}><${Icon} name="download" /><span class="minor">Download</span><//>`;
  return html`<${Card} title="Log" actions=${actions}><${Stream} key=${stream} tail=${tail} name=${stream} isRunning=${!attempt.outcome} /><//>`;
}

function Stream({ tail, name, isRunning }) {
  const log = useLive((signal) => tail.read(signal), [tail], { every: isRunning ? 1 : Infinity });
  useEffect(() => {
    if (!isRunning) log.reload();
  }, [isRunning]);
  return html`
    <${Loaded} from=${log}>
      ${({ lines, size: bytes, isCut }) => (bytes
        ? html`
          <${Lines} lines=${lines} name=${name} />
          ${isCut && html`<p class="muted small log-note">The last ${size(KEPT_BYTES)} of ${size(bytes)}. Download it for the rest.</p>`}`
        : html`<${Empty} title=${isRunning ? `Nothing on ${name} yet` : `Nothing was written to ${name}`} />`)}
    <//>`;
}

function Lines({ lines, name }) {
  const [box, isAtEnd] = [useRef(), useRef(true)];
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [lines]);
  const noteScroll = ({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 8;
  };
  const blocks = [];
  for (let at = 0; at < lines.length; at += BLOCK_LINES) blocks.push(`${lines.slice(at, at + BLOCK_LINES).join("\n")}\n`);
  return html`
    <pre ref=${box} class="log" tabindex="0" role="region" aria-label=${name} onScroll=${noteScroll}>
      ${blocks.map((block) => html`<div>${block}</div>`)}
    </pre>`;
}
