import { html, useId, useRef, useState } from "../lib/view.js";
import { Problem } from "./notices.js";

/** `run` calls `work` unless it is already under way, and keeps its error. */
export function useTask(work) {
  const [state, setState] = useState({ isBusy: false });
  const isBusy = useRef(false);
  const run = async (...given) => {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isBusy: true });
    try {
      await work(...given);
      setState({ isBusy: false });
    } catch (error) {
      setState({ isBusy: false, error });
    }
    isBusy.current = false;
  };
  return { ...state, run };
}

/** `onSubmit` is given the named fields' values and the form. If it throws, the error is shown and what was typed stays. */
export function Form({ label, verb, danger = false, onSubmit, onCancel, children }) {
  const task = useTask(onSubmit);
  const submit = (event) => {
    event.preventDefault();
    task.run(Object.fromEntries(new FormData(event.currentTarget)), event.currentTarget);
  };
  return html`
    <form class="stack" aria-label=${label} aria-busy=${task.isBusy} onSubmit=${submit}>
      ${children}
      <${Problem} error=${task.error} />
      <div class="row form-actions">
        <button class=${danger ? "primary danger" : "primary"} aria-disabled=${task.isBusy}>${verb}</button>
        ${onCancel && html`<button type="button" onClick=${onCancel}>Back</button>`}
      </div>
    </form>`;
}

/** `as` is `input`, `textarea` or `select`, which is given the other properties. `options` is a list of `[value, text]`. */
export function Field({ label, hint, options, as = options ? "select" : "input", ...control }) {
  const id = useId();
  const { defaultValue, ...selectControl } = control;
  return html`
    <div class=${control.type === "checkbox" ? "field checkbox" : "field"}>
      <label for=${id}>${label}</label>
      <${as} id=${id} aria-describedby=${hint && `${id}-hint`} autocomplete="off" autocapitalize="off" spellcheck=${false}
        ...${options ? selectControl : control}>
        ${options?.map(([value, text]) => html`
          <option key=${value} value=${value} defaultSelected=${value === defaultValue}>${text}</option>`)}
      <//>
      ${hint && html`<p id=${`${id}-hint`} class="muted small">${hint}</p>`}
    </div>`;
}
