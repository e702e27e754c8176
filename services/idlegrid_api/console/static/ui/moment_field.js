import { dayTime } from "../lib/format.js";
import { TIME_ZONE, portableMoment, readMoment, typedMoment } from "../lib/moments.js";
import { html, useEffect, useRef, useState } from "../lib/view.js";
import { Field } from "./forms.js";
import { Icon } from "./icon.js";

/** A time, typed or picked from a calendar. Its hint says how it was read. */
export function MomentField({ label, ...control }) {
  const [frame, picker] = [useRef(), useRef()];
  const [text, setText] = useState("");
  const field = () => frame.current.querySelector("input");
  // A form that was kept fills it in without an event.
  useEffect(() => setText(field().value));
  const pick = ({ currentTarget: { value } }) => {
    field().value = value.replace("T", " ");
    field().dispatchEvent(new Event("input", { bubbles: true }));
  };
  const open = () => {
    picker.current.value = typedMoment(read(text).moment ?? Date.now()).slice(0, 16);
    picker.current.showPicker();
  };
  return html`
    <div ref=${frame} class="moment-field">
      <${Field} label=${label} maxlength="100" ...${control} hint=${hintFor(text)} onInput=${(event) => setText(event.currentTarget.value)} />
      <button type="button" class="quiet" aria-label=${`Pick the ${label.toLowerCase()} from a calendar`} onClick=${open}><${Icon} name="reservations" /></button>
      <input ref=${picker} type="datetime-local" step="any" tabindex="-1" aria-hidden="true" onInput=${pick} />
    </div>`;
}

/** The field's text for the grid. Its error starts with `name`, as the grid's do. */
export function momentFrom(name, text = "") {
  try {
    return portableMoment(text) || undefined;
  } catch (error) {
    throw new Error(`${name}: ${error.message}`);
  }
}

function hintFor(text) {
  const { moment, problem } = read(text);
  if (problem) return `There is no such time in ${TIME_ZONE}.`;
  if (!moment) return "Such as +2h, 18:30 or 2030-01-07 18:30.";
  return `${dayTime(moment)}, in ${TIME_ZONE}.${moment < Date.now() - 1000 ? " That has passed." : ""}`;
}

function read(text) {
  try {
    return { moment: readMoment(text) };
  } catch (problem) {
    return { problem };
  }
}
