// What the forms for users, groups and tokens have in common.

import { html } from "../../lib/view.js";
import { Dialog } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";

export const ACTIONS = { title: html`<span class="unseen">Actions</span>`, class: "actions" };

/**
 * Each of `settings` is a Field's properties, with `text` as it stands now and `parse(text)`.
 * `onSave` is given only those that were changed, so that a rounded size or another's change is not written over.
 */
export function SettingsDialog({ title, settings, onSave, onClose, children }) {
  const save = async (fields) => {
    const changed = settings.filter(({ name, text }) => fields[name].trim() !== text);
    await onSave(Object.fromEntries(changed.map((each) => [each.name, parsed(each, fields[each.name].trim())])), fields);
    onClose();
  };
  return html`
    <${Dialog} title=${title} wide=${settings.length > 2} onClose=${onClose}>
      <${Form} label=${title} verb="Save" onSubmit=${save} onCancel=${onClose}>
        ${children}
        <div class="settings">
          ${settings.map(({ text, parse, ...field }) => html`<${Field} key=${field.name} defaultValue=${text} ...${field} />`)}
        </div>
      <//>
    <//>`;
}

export function parsed({ label, parse }, text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${label}: ${error.message}`);
  }
}

export function names(text) {
  return /^none$/i.test(text) ? [] : [...new Set(text.split(/[\s,;]+/).filter(Boolean))];
}

export function wholeNumber(text) {
  if (!/^(\d{1,9}|\d{1,3}(,\d{3}){1,2})$/.test(text)) throw new Error(`“${text}” is not a whole number of up to nine digits`);
  return Number(text.replaceAll(",", ""));
}

/** A comma is refused, since it means a fraction to some and thousands to others. */
export function decimal(text) {
  if (!/^(\d{1,15}\.?\d*|\.\d+)(e-\d{1,2})?$/.test(text)) throw new Error(`“${text}” is not an amount: give a number such as 12.5, with no unit`);
  return Number(text);
}

/** Nothing, or `none`, lifts a limit. */
export function limit(parse = String) {
  return (text) => (/^(none)?$/i.test(text) ? null : parse(text));
}
