// What the answer to a request, the list and the picture all say of a reservation.

import { api, path, queryText } from "../../lib/api.js";
import { secondsUntil } from "../../lib/clock.js";
import { amount, duration } from "../../lib/format.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";

export const isBinding = ({ state }) => state === "confirmed" || state === "active";
export const isCurrent = (reservation) => isBinding(reservation) || reservation.state === "offered";

/** The grid's next answer may be seconds away, and an offer that has lapsed must not be confirmed. */
export function asOfNow(reservation) {
  const { state, expires, start, end } = reservation;
  if (state === "offered" && secondsUntil(expires) <= 0) return { ...reservation, state: "lapsed" };
  if (isBinding(reservation) && secondsUntil(start) <= 0) return { ...reservation, state: secondsUntil(end) > 0 ? "active" : "ended" };
  return reservation;
}

export function countdown(time) {
  return duration(Math.max(1, Math.ceil(secondsUntil(time))));
}

export function lengthOf({ start, end }) {
  return duration((new Date(end) - new Date(start)) / 1000);
}

export function limitsOf({ groups, platforms, requirements }) {
  const inGroups = groups?.map((group) => (group === null ? "no group" : `group ${group}`));
  return [inGroups?.join(" or "), platforms?.join(" or "), requirements].filter(Boolean).join(" · ");
}

/** `onChange` is given the reservation as it has become. */
export function Actions({ reservation, small = false, onChange }) {
  const { id, state, owner, price, application } = reservation;
  const { user } = useIdentity();
  const act = (verb, done) => async () => {
    onChange(await api.post(path`/reservations/${id}/${verb}`));
    return `${done} reservation ${id}.`;
  };
  const [plain, primary] = small ? ["small", "small"] : ["", "primary"];
  if (state === "offered") {
    return html`
      ${user === owner && html`
        <${Action} class=${`primary ${plain}`} aria-label=${`Confirm reservation ${id} for ${amount(price)}`} run=${act("confirm", "Confirmed")}>Confirm<//>`}
      <${Action} class=${plain} aria-label=${`Decline reservation ${id}`} run=${act("cancel", "Declined")}>Decline<//>`;
  }
  if (!isBinding(reservation)) return null;
  const cost = state === "active" ? "The time that has passed stays charged, and the rest is not." : "It has not started, so it costs nothing.";
  const confirm = { title: `Cancel reservation ${id}?`, text: `${cost} Its jobs go on as ordinary jobs.`, verb: "Cancel it" };
  return html`
    ${user === owner && !application && html`
      <a class=${`button ${primary}`} aria-label=${`Submit work into reservation ${id}`} href=${`#/submit${queryText({ reservation: id })}`}>Submit work</a>`}
    <${Action} class=${`danger ${plain}`} aria-label=${`Cancel reservation ${id}`} run=${act("cancel", "Cancelled")} confirm=${confirm}>Cancel<//>`;
}
