import { ago, dateTime } from "../lib/format.js";
import { useNow } from "../lib/live.js";
import { html, useRef } from "../lib/view.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

export function Ago({ time }) {
  const now = useNow(Boolean(time), 10);
  return time && html`<time class="nowrap" datetime=${time} title=${dateTime(time)}>${ago(time, now)}</time>`;
}

/** A command or a token, with a button that copies it. */
export function Copyable({ text, label = "command" }) {
  const code = useRef();
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      toast(`Copied the ${label}.`);
    } catch {
      // Over plain HTTP a page has no clipboard.
      getSelection().selectAllChildren(code.current);
    }
  };
  return html`
    <div class="copyable">
      <code ref=${code}>${text}</code>
      <button type="button" class="quiet" aria-label=${`Copy the ${label}`} onClick=${copy}><${Icon} name="copy" /></button>
    </div>`;
}
