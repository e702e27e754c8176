import { useQuery } from "../../lib/router.js";
import { html, useLayoutEffect, useRef } from "../../lib/view.js";
import { Icon } from "../../ui/icon.js";
import { Choice } from "../../ui/layout.js";
import { NO_GROUP, SUBJECTS, titleOf } from "./measures.js";
import { RANGES, dayIn, dayText } from "./ranges.js";

export function Controls({ range }) {
  const [query, changeQuery] = useQuery();
  const days = { from: dayText(range.since), to: dayText(range.last) };
  const change = (changes) => changeQuery({ ...changes, page: null });
  const setDay = (name) => (text) => change({ ...days, [name]: text, range: null });
  const filters = SUBJECTS.filter((name) => query[name]).map((name) => {
    const text = name === "group" && query.group === NO_GROUP ? "No group" : `${titleOf(name)} ${query[name]}`;
    return html`
      <button type="button" key=${name} class="small filter" aria-label=${`${text}: remove this filter`} onClick=${() => change({ [name]: null })}>
        <span class="clipped">${text}</span><${Icon} name="close" />
      </button>`;
  });
  return html`
    <div class="row usage-controls">
      <${Choice} label="Range" options=${[...RANGES].map(([name, [text]]) => [name, text])} value=${range.name}
        onChange=${(name) => change({ range: name, from: null, to: null })} />
      <div class="row days">
        <${Day} label="First day" value=${days.from} onChange=${setDay("from")} /><span class="muted">to</span>
        <${Day} label="Last day" value=${days.to} onChange=${setDay("to")} />
      </div>
      ${filters}
    </div>`;
}

// It is left alone while it is being typed in, when it passes through days that nobody means.
function Day({ label, value, onChange }) {
  const element = useRef();
  const show = () => Object.assign(element.current, { value });
  useLayoutEffect(() => {
    if (document.activeElement !== element.current) show();
  }, [value]);
  return html`<input ref=${element} type="date" aria-label=${label} onBlur=${show} onChange=${({ target }) => dayIn(target.value) && onChange(target.value)} />`;
}
