import { api } from "../../lib/api.js";
import { counted, sentence } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { html } from "../../lib/view.js";
import { Card, Page } from "../../ui/layout.js";
import { Loaded, Notice } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Ago } from "../../ui/texts.js";

const TONES = { broken: "bad", warning: "warning", ok: "good" };
const PAGES = new Map([["queues", "#/queues"], ["workers", "#/workers"], ["warehouse", "#/warehouses"]]);
const PROBE_MS = 5000;

export default function Health() {
  const checkup = useLive(check, [], { every: 20 });
  return html`
    <${Page} title="Health" summary=${html`What <code>idlegrid doctor</code> finds${checkup.data && html`, checked <${Ago} time=${checkup.data.time} />`}`}
      actions=${html`<button type="button" onClick=${checkup.reload}>Check again</button>`}>
      <${Loaded} from=${checkup}>
        ${({ findings }) => html`
          <${Verdict} findings=${findings} />
          <${Card} flush><ul class="findings" aria-label="Findings">${findings.map((each) => html`<${Finding} ...${each} />`)}</ul><//>`}
      <//>
    <//>`;
}

async function check(signal) {
  const { findings, probes } = await api.get("/health", {}, { signal });
  const faults = (await Promise.all(Object.entries(probes).map(probe))).filter(Boolean);
  const standing = findings.filter((each) => each.severity !== "ok" || !faults.some((fault) => fault.part === each.part));
  const rank = (finding) => Object.keys(TONES).indexOf(finding.severity);
  return { findings: [...standing, ...faults].sort((one, other) => rank(one) - rank(other)), time: new Date().toISOString() };
}

// The probe's own URL answers 404, which a browser logs as an error. Any answer from there shows that the way is open.
async function probe([name, url]) {
  const { origin } = new URL(url);
  const health = `${origin}/healthz`;
  try {
    if (origin !== location.origin) await fetch(health, { mode: "no-cors", cache: "no-store", signal: AbortSignal.timeout(PROBE_MS) });
    return null;
  } catch {
    return {
      severity: "broken",
      part: `warehouse ${name}`,
      message: `it runs, but this browser cannot reach ${origin}, so files and logs will not load`,
      remedy: `open ${health} to see why: the browser may not trust its certificate, or a firewall may be in the way. If the warehouse is new, reload this page`,
    };
  }
}

function Verdict({ findings }) {
  const { broken = [], warning = [] } = Object.groupBy(findings, (each) => each.severity);
  const parts = [...new Set(broken.map((each) => each.part))];
  if (parts.length) return html`<${Notice} tone="bad"><strong>Broken: ${parts.join(", ")}.</strong><//>`;
  if (warning.length) return html`<${Notice} tone="warning"><strong>Nothing is broken.</strong> ${counted(warning.length, "warning")} below.<//>`;
  return html`<${Notice} tone="good"><strong>All is well.</strong><//>`;
}

function Finding({ severity, part, message, remedy }) {
  const page = PAGES.get(part.split(" ")[0]);
  return html`
    <li>
      <div><${Badge} state=${TONES[severity]}>${severity}<//></div>
      <strong class="lines">${page ? html`<a href=${page}>${part}</a>` : part}</strong>
      <div class="lines">
        <p>${withCode(sentence(message))}</p>
        ${remedy && html`<p class="muted">What to do: ${withCode(remedy)}</p>`}
      </div>
    </li>`;
}

function withCode(text) {
  return text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? html`<code>${piece}</code>` : piece));
}
