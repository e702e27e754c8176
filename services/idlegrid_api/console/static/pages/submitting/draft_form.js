// A form, beside what it would submit.

import { sleep } from "../../lib/timing.js";
import { html, useEffect, useRef, useState } from "../../lib/view.js";
import { useUpload } from "../../ui/files.js";
import { useTask } from "../../ui/forms.js";
import { Card } from "../../ui/layout.js";
import { Problem } from "../../ui/notices.js";
import { readDraft } from "./drafts.js";
import { useSubmit } from "./posting.js";
import { Preview } from "./preview.js";
import { prepareRecord, useTyped } from "./sheets.js";

const PAUSE_MS = 400;

/**
 * What is typed is kept in `sheet`.
 *
 * `request(fields)` gives `{compose, lacking}`: what `readDraft` takes, if there is anything to read yet, and the words
 * for what must still be filled in. It is asked again after typing, and when one of `keys` changes.
 *
 * `blame(error)` gives `{name, rest}` if the error is about one field, with its `label` if it is a picker of files.
 * `onDraft` may return true to say that the form is about to change, so that this draft is not worth showing.
 */
export function DraftForm({ sheet, request, keys, blame, onDraft, children }) {
  const form = useRef();
  const [shown, show] = useState({});
  const [send, progress] = useUpload();
  const submit = useSubmit();
  const note = useTyped(form, sheet);
  const asked = () => request(Object.fromEntries(new FormData(form.current)));

  const look = async (signal) => {
    const { compose, lacking } = asked();
    const draft = compose && await readDraft(compose).catch((error) => ({ error: error.message, isUnread: true }));
    if (signal.aborted || (!draft?.isUnread && onDraft?.(draft))) return;
    show(lacking && (!draft || draft.parameters) ? { lacking } : { draft: marked(form.current, draft, blame) });
  };
  const [isStale, lookSoon] = useAfterPause(look, keys);

  const task = useTask(async () => {
    const { compose, lacking } = asked();
    if (lacking) throw new Error(lacking);
    const record = prepareRecord(sheet);
    const isSound = (draft) => {
      show({ draft: marked(form.current, draft, blame) });
      if (draft.error) reveal(form.current.querySelector("[aria-invalid]"));
      return !draft.error;
    };
    let draft = await readDraft(compose);
    if (!isSound(draft)) return;
    if (draft.needed.length) {
      const { needed } = draft;
      const uploaded = new Map((await send(needed)).map((each, at) => [needed[at].file, each]));
      draft = await readDraft(compose, { uploaded });
      if (!isSound(draft)) return;
    }
    record(await submit("/applications", draft.workflow));
  });
  const [refusal, setRefusal] = useState();
  useEffect(() => setRefusal(task.error), [task.error]);
  useEffect(() => setRefusal(), keys);

  const onInput = (event) => {
    note(event.target);
    unmark(form.current);
    setRefusal();
    lookSoon();
  };
  const onSubmit = (event) => {
    event.preventDefault();
    task.run();
  };
  return html`
    <form ref=${form} class="draft-form" aria-busy=${task.isBusy} onInput=${onInput} onSubmit=${onSubmit}>
      <fieldset class="stack" inert=${progress ? true : undefined}>${children}</fieldset>
      <aside>
        <${Card} title="Preview">
          <div class="stack">
            ${!(refusal && shown.lacking) && html`<${Preview} ...${shown} isStale=${isStale} />`}
            <${Problem} error=${refusal} />
            ${progress}
            <button class="primary" aria-disabled=${task.isBusy}>Submit</button>
          </div>
        <//>
      </aside>
    </form>`;
}

/** Calls `work(signal)` once things have been quiet for a moment, and never twice at once. */
function useAfterPause(work, keys) {
  const [isPending, setPending] = useState(false);
  const latest = useRef({ done: null, stop: new AbortController() }).current;
  latest.work = work;
  const soon = (milliseconds = PAUSE_MS) => {
    latest.stop.abort();
    const { signal } = (latest.stop = new AbortController());
    setPending(true);
    latest.done = Promise.allSettled([latest.done, sleep(milliseconds, signal)]).then(async () => {
      if (!signal.aborted) await latest.work(signal);
      if (!signal.aborted) setPending(false);
    });
  };
  useEffect(() => soon(0), keys);
  useEffect(() => () => latest.stop.abort(), []);
  return [isPending, soon];
}

/** Marks the field that the draft's error is about, and has the error call it by its label. */
function marked(form, draft, blame) {
  unmark(form);
  const { name, rest, label } = (draft.error && blame(draft.error)) || {};
  const field = name && form.elements.namedItem(name);
  field?.setAttribute?.("aria-invalid", "true");
  const called = field?.labels?.[0].textContent ?? label;
  return called ? { ...draft, error: `${called}: ${rest}` } : draft;
}

function unmark(form) {
  for (const field of form.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
}

function reveal(field) {
  field?.closest("details")?.setAttribute("open", "");
  field?.focus();
}
