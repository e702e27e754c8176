// By when an application should end, what it may cost, and the reservation that it runs in.

import { api } from "../../lib/api.js";
import { counted, timeSpan } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { useIdentity } from "../../lib/session.js";
import { html, useLayoutEffect, useRef } from "../../lib/view.js";
import { Field } from "../../ui/forms.js";
import { MomentField, momentFrom } from "../../ui/moment_field.js";
import { decimal, parsed } from "../operating/settings.js";
import { isBinding } from "../reservations/parts.js";
import { useLinked } from "./sheets.js";

/** `unset` says what an empty field means. */
export function Terms({ typed, unset = "None", children }) {
  const [reservation, pick] = useLinked(typed, "reservation");
  const element = useRef();
  useLayoutEffect(() => {
    if (reservation) element.current.open = true;
  }, [reservation]);
  return html`
    <details ref=${element} class="card options">
      <summary>Time and cost <span class="muted small">Deadline, budget, reservation</span></summary>
      <div class="card-body stack">
        <${LevelFields} unset=${unset} />
        <${ReservationField} value=${reservation} unset=${unset} onPick=${pick} />
        ${children}
      </div>
    </details>`;
}

/** `texts` has what they start with. */
export function LevelFields({ unset, texts = {} }) {
  return html`
    <div class="fields">
      <${MomentField} label="Deadline" name="deadline" placeholder=${unset} defaultValue=${texts.deadline} />
      <${Field} label="Budget" name="budget" inputmode="decimal" placeholder=${unset} defaultValue=${texts.budget}
        hint="The most that it may cost. At that, its jobs are held, not lost." />
    </div>
    <${Field} label="Reserve what the deadline needs" name="reserve" type="checkbox" defaultChecked=${texts.reserve}
      hint="The grid books the CPUs for you. They are charged whether they are used or not." />`;
}

function ReservationField({ value, unset, onPick }) {
  const { user } = useIdentity();
  const { data, error } = useLive((signal) => api.get("/reservations", { user, current: true }, { signal }), [], { every: 30 });
  const own = (data ?? []).filter((each) => isBinding(each) && !each.application);
  const options = own.map(({ id, cpus, start, end }) => [id, `${id}: ${counted(cpus, "CPU")}, ${timeSpan(start, end)}`]);
  const isStray = value && !own.some((each) => each.id === value);
  if (isStray) options.push([value, data ? `${value}: over, or not a confirmed one of yours` : value]);
  const hint = own.length || !data
    ? (error ? `Yours could not be loaded: ${error.message}.` : "Its jobs wait for its start, and then go first.")
    : html`You have none that is confirmed. <a href="#/reservations">Request one</a>.`;
  return html`
    <${Field} label="Reservation" name="reservation" value=${value} options=${[["", unset], ...options]} hint=${hint}
      onInput=${(event) => onPick(event.currentTarget.value)} />`;
}

export function termsFrom({ deadline, budget, reserve, reservation }) {
  return {
    deadline: momentFrom("deadline", deadline),
    budget: budget.trim() ? parsed({ label: "budget", parse: decimal }, budget.trim()) : undefined,
    reserve: reserve ? true : undefined,
    reservation: reservation || undefined,
  };
}
