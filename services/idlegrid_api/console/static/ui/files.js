// Choosing files, and sending them.

import { counted, size } from "../lib/format.js";
import { upload } from "../lib/uploads.js";
import { html, useEffect, useId, useMemo, useRef, useState } from "../lib/view.js";
import { Icon } from "./icon.js";

const LISTED = 8;

/** `value` is a list of `{path, file}`. With `multiple`, folders may be chosen too, and their files keep their paths. */
export function FilePicker({ label, hint, multiple = false, accept, value, onChange }) {
  const [id, files, folder] = [useId(), useRef(), useRef()];
  const [isOver, setOver] = useState(false);
  const add = (added) => {
    if (!added.length) return;
    const byPath = new Map([...value, ...added].map((each) => [each.path, each]));
    onChange(multiple ? [...byPath.values()] : added.slice(0, 1));
  };
  const choose = ({ currentTarget: input }) => {
    add([...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    input.value = "";
  };
  const hover = (event) => {
    event.preventDefault();
    setOver(event.type === "dragover");
  };
  const drop = async (event) => {
    hover(event);
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
    add(await filesIn(entries.filter((entry) => entry && (multiple || entry.isFile))));
  };
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      <div class="picker" data-over=${isOver} onDragOver=${hover} onDragLeave=${hover} onDrop=${drop}>
        <input ref=${files} id=${id} type="file" hidden multiple=${multiple} accept=${accept} onChange=${choose} />
        ${multiple && html`<input ref=${folder} type="file" hidden webkitdirectory onChange=${choose} />`}
        <div class="row" role="group" aria-label=${`Choose: ${label}`}>
          <button type="button" class="small" onClick=${() => files.current.click()}>
            <${Icon} name="upload" />${multiple ? "Choose files" : "Choose a file"}
          </button>
          ${multiple && html`<button type="button" class="small" onClick=${() => folder.current.click()}>Choose a folder</button>`}
          <span class="muted small minor">or drop ${multiple ? "them" : "it"} here</span>
        </div>
        ${value.length > 0 && html`<${Chosen} value=${value} onChange=${onChange} />`}
      </div>
      ${hint && html`<p class="muted small">${hint}</p>`}
    </div>`;
}

function Chosen({ value, onChange }) {
  const rest = value.slice(LISTED);
  const line = (name, leaving) => html`
    <li key=${name}>
      <span class="mono lines">${name}</span>
      <span class="muted small nowrap">${size(leaving.reduce((sum, each) => sum + each.file.size, 0))}</span>
      <button type="button" class="quiet small" aria-label=${`Remove ${name}`}
        onClick=${() => onChange(leaving === rest ? value.slice(0, LISTED) : value.filter((each) => each !== leaving[0]))}>
        <${Icon} name="close" />
      </button>
    </li>`;
  return html`
    <ul class="chosen">
      ${value.slice(0, LISTED).map((each) => line(each.path, [each]))}
      ${rest.length > 0 && line(counted(rest.length, "more file"), rest)}
    </ul>`;
}

async function filesIn(entries) {
  const found = await Promise.all(entries.map(async (entry) => {
    if (entry.isDirectory) return filesIn(await entriesOf(entry.createReader()));
    return { path: entry.fullPath.slice(1), file: await new Promise((...settle) => entry.file(...settle)) };
  }));
  return found.flat();
}

async function entriesOf(reader) {
  const some = await new Promise((...settle) => reader.readEntries(...settle));
  return some.length ? [...some, ...(await entriesOf(reader))] : [];
}

/** Gives `send(chosen)`, which is `upload` until the page is left, and a progress bar to draw. */
export function useUpload() {
  const [progress, setProgress] = useState(null);
  const leaving = useMemo(() => new AbortController(), []);
  useEffect(() => () => leaving.abort(), []);
  const send = (chosen) => upload(chosen, { onProgress: setProgress, signal: leaving.signal }).finally(() => setProgress(null));
  const bar = progress && html`
    <label class="field">
      <span class="muted small">${progress.verb}: ${size(progress.done)} of ${size(progress.total)}</span>
      <progress max=${progress.total || 1} value=${progress.done} />
    </label>`;
  return [send, bar];
}
