import { api, path } from "../../lib/api.js";
import { counted, number, sentence, size } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html, useState } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Card, Facts, Page } from "../../ui/layout.js";
import { Empty, Loaded, Notice } from "../../ui/notices.js";
import { Ago } from "../../ui/texts.js";
import { toast } from "../../ui/toasts.js";

const FIRST_PEEK = 20;
const LONGEST_PEEK = 200;

export default function DeadLetters({ name }) {
  const [limit, setLimit] = useState(FIRST_PEEK);
  const latest = useLive(measure, [], { every: 5 });
  // Each look is an entry in the audit log, so only the count keeps itself up to date.
  const look = useLive((signal) => peek(name, limit, signal), [name, limit], { retries: false });
  const isStale = latest.data?.asked > look.data?.ended && latest.data.depth !== look.data.depth;
  const actions = html`
    <button type="button" onClick=${look.reload}>Refresh</button>
    ${look.data?.depth > 0 && html`<${Clearing} name=${name} count=${look.data.depth} onDone=${look.reload} />`}`;
  return html`
    <${Page} title="Dead letters" trail=${[["Queues", "#/queues"]]} actions=${actions}
      summary=${`Messages in ${name} that could not be handled, oldest first`}>
      ${isStale && html`<${Notice}>The queue now has ${counted(latest.data.depth, "message")}. Refresh to see them.<//>`}
      <${Loaded} from=${look}>
        ${({ messages, depth }) => html`
          ${messages.map((message) => html`<${Letter} key=${message.position} message=${message} name=${name} depth=${depth} onDone=${look.reload} />`)}
          ${!messages.length && html`
            <div class="card">
              <${Empty} icon="check" title="Nothing is parked">A message that cannot be read, or that fails its handler, would wait here.<//>
            </div>`}
          ${depth > messages.length && html`
            <div class="row">
              <span class="muted">These are the oldest ${number(messages.length)} of ${number(depth)}.</span>
              ${limit < LONGEST_PEEK && html`<button type="button" onClick=${() => setLimit(LONGEST_PEEK)}>Show more</button>`}
            </div>`}`}
      <//>
    <//>`;
}

async function measure(signal) {
  const asked = performance.now();
  const queues = await api.get("/queues", {}, { signal });
  return { asked, depth: queues.find((queue) => queue.kind === "parked")?.messages ?? 0 };
}

async function peek(name, limit, signal) {
  const messages = await api.get(path`/queues/${name}/messages`, { limit }, { signal });
  const depth = messages.length < limit ? 0 : (await measure(signal)).depth;
  return { messages, depth: Math.max(depth, messages.length), ended: performance.now() };
}

/** Acts on the oldest `count`, so that whatever has been parked since the look is spared. */
function Clearing({ name, count, onDone }) {
  const confirm = { title: `Destroy ${counted(count, "parked message")}?`, text: "They cannot be brought back.", verb: "Destroy" };
  const purge = async () => `Purged ${counted((await clear(name, "purge", count).finally(onDone)).messages, "message")}.`;
  return html`
    <${Action} class="danger" run=${purge} confirm=${confirm}>Purge<//>
    <${Action} class="primary" run=${() => replay(name, count).finally(onDone)}>Replay<//>`;
}

async function replay(name, count) {
  const { messages, kept } = await clear(name, "replay", count);
  if (kept) toast(`Kept ${counted(kept, "message")} parked, at the back, that could not be sent on.`, "warning");
  return `Replayed ${counted(messages, "message")}.`;
}

async function clear(name, verb, count) {
  const done = { messages: 0, kept: 0 };
  for (let limit = count; limit > 0; ) {
    const part = await api.post(path`/queues/${name}/${verb}`, { limit });
    done.messages += part.messages;
    done.kept += part.kept;
    limit = part.remaining;
  }
  return done;
}

function Letter({ message, name, depth, onDone }) {
  const { position, type, queue, died, cause, bytes, body, text, note } = message;
  const facts = [["From", queue ?? "Unknown"], ["Died", died && html`<${Ago} time=${died} />`], ["Size", size(bytes)]];
  const alone = position === 1 && depth > 1 && html`
    <${Action} class="small" run=${() => replay(name, 1).finally(onDone)}>Send only this back<//>`;
  return html`
    <${Card} title=${`${position}. ${type ?? "No type"}`} actions=${alone}>
      <div class="stack">
        ${cause && html`<p class="notice lines" data-state="bad">${sentence(cause)}</p>`}
        <${Facts} of=${facts} />
        <details open=${position === 1}>
          <summary>Body</summary>
          ${note && html`<p class="muted small">${sentence(note)}</p>`}
          <pre class="log log-note" tabindex="0">${note ? text : JSON.stringify(body, null, 2)}</pre>
        </details>
      </div>
    <//>`;
}
