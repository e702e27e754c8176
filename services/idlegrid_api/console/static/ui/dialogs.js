import { sentence } from "../lib/format.js";
import { html, useId, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { Form, useTask } from "./forms.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

/** It is open for as long as it is drawn. */
export function Dialog({ title, wide = false, onClose, children }) {
  const [element, id] = [useRef(), useId()];
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    // Closing it gives the focus back.
    return () => dialog.close();
  }, []);
  return html`
    <dialog ref=${element} class=${wide ? "wide" : ""} aria-labelledby=${id} onClose=${onClose}>
      <h2 id=${id}>${title}</h2>
      ${children}
      <button type="button" class="quiet dialog-close" aria-label="Close" onClick=${onClose}><${Icon} name="close" /></button>
    </dialog>`;
}

/** A button that opens `dialog(close)`. */
export function Opener({ dialog, children, ...button }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <button type="button" aria-haspopup="dialog" onClick=${() => setOpen(true)} ...${button}>${children}</button>
    ${isOpen && dialog(() => setOpen(false))}`;
}

/**
 * A button that calls `run`, and shows the text that it returns, or its error.
 * With `confirm`, as `{title, text, verb}`, it asks first.
 */
export function Action({ run, confirm, children, ...button }) {
  const tell = async () => {
    const outcome = await run();
    if (outcome) toast(outcome);
  };
  const task = useTask(() => tell().catch((error) => toast(sentence(error.message), "bad")));
  if (!confirm) return html`<button type="button" aria-disabled=${task.isBusy} onClick=${task.run} ...${button}>${children}</button>`;
  const ask = (close) => html`
    <${Dialog} title=${confirm.title} onClose=${close}>
      <${Form} verb=${confirm.verb} danger onSubmit=${() => tell().then(close)} onCancel=${close}><p>${confirm.text}</p><//>
    <//>`;
  return html`<${Opener} dialog=${ask} ...${button}>${children}<//>`;
}
