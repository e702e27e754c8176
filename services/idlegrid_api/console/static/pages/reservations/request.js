import { api, path } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { secondsIn, typedMoment } from "../../lib/moments.js";
import { usePostOnce } from "../../lib/post_once.js";
import { html, useRef } from "../../lib/view.js";
import { Field, useTask } from "../../ui/forms.js";
import { Card } from "../../ui/layout.js";
import { MomentField, momentFrom } from "../../ui/moment_field.js";
import { Problem } from "../../ui/notices.js";
import { decimal, parsed, wholeNumber } from "../operating/settings.js";
import { Answer } from "./answer.js";

export function Request({ answer, onAnswer }) {
  const [form, sent, post] = [useRef(), useRef(), usePostOnce()];
  const task = useTask(async (compose) => {
    const request = compose();
    // It would stand in the way of the next.
    if (answer?.state === "offered") onAnswer(await api.post(path`/reservations/${answer.id}/cancel`));
    const given = await post("/reservations", request);
    sent.current = request;
    onAnswer(given);
  });
  const submit = (event) => {
    event.preventDefault();
    task.run(() => requestFrom(Object.fromEntries(new FormData(form.current))));
  };
  const askAgain = (changes) => {
    const { cpus, start } = form.current.elements;
    if (changes.cpus) cpus.value = changes.cpus;
    if (changes.start) start.value = typedMoment(changes.start);
    task.run(() => ({ ...sent.current, ...changes }));
  };
  return html`
    <div class="requesting">
      <${Card} title="Request">
        <form ref=${form} class="stack" aria-label="Request a reservation" aria-busy=${task.isBusy} onSubmit=${submit}>
          <div class="request-fields">
            <${Field} label="CPUs" name="cpus" inputmode="numeric" required />
            <${MomentField} label="Start" name="start" required />
            <${Field} label="For" name="duration" required hint="Such as 90m or 2h." />
          </div>
          <${Limits} />
          <${Problem} error=${task.error} />
          <div class="row"><button class=${answer?.state === "offered" ? "" : "primary"} aria-disabled=${task.isBusy}>Ask for an offer</button></div>
        </form>
      <//>
      <${Answer} answer=${answer} isBusy=${task.isBusy} onChange=${onAnswer} onAskAgain=${askAgain} />
    </div>`;
}

function Limits() {
  const load = (signal) => Promise.all(["/groups", "/fleet"].map((address) => api.get(address, {}, { signal })));
  const [groups = [], fleet] = useLive(load, []).data ?? [];
  const anyOf = (names) => [["", "Any"], ...names.map((name) => [name, name])];
  return html`
    <details>
      <summary>Choice of workers</summary>
      <div class="stack request-limits">
        <div class="fields">
          <${Field} label="Group" name="group" options=${anyOf(groups.map((each) => each.name))} />
          <${Field} label="Platform" name="platform" options=${anyOf(Object.keys(fleet?.platforms ?? {}))} />
          <${Field} label="Highest price" name="max_price" inputmode="decimal" placeholder="Any" />
        </div>
        <${Field} label="Requirements" name="requirements" class="mono" placeholder="Memory >= 8192" hint="A ClassAd expression that a worker must satisfy." />
      </div>
    </details>`;
}

function requestFrom({ cpus, start, duration, group, platform, max_price: most, requirements }) {
  if (secondsIn(duration) === null) throw new Error(`For: “${duration}” is not a duration: give a number and a unit, such as 90m or 2h`);
  return {
    cpus: parsed({ label: "CPUs", parse: wholeNumber }, cpus.trim()),
    start: momentFrom("Start", start),
    duration: duration.trim(),
    groups: group ? [group] : undefined,
    platforms: platform ? [platform] : undefined,
    max_price: most.trim() ? parsed({ label: "Highest price", parse: decimal }, most.trim()) : undefined,
    requirements: requirements.trim() || undefined,
  };
}
