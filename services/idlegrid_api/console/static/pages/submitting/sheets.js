// What has been put into the forms, in memory, until the page is reloaded or its user signs out.

import { useQuery } from "../../lib/router.js";
import { token } from "../../lib/session.js";
import { Store } from "../../lib/store.js";
import { useLayoutEffect, useRef, useState } from "../../lib/view.js";

/** One form's content. `typed` has the fields that were touched, by their names; `chosen` has the rest, such as files. */
class Sheet {
  constructor(kind, typed, chosen) {
    Object.assign(this, { kind, typed: new Map(typed), chosen: new Map(chosen) });
  }

  copy() {
    return new Sheet(this.kind, this.typed, this.chosen);
  }

  equals(other) {
    const same = (one, two) => one.size === two.size && [...one].every(([name, value]) => two.get(name) === value);
    return this.kind === other.kind && same(this.typed, other.typed) && same(this.chosen, other.chosen);
  }
}

const blank = () => ({ command: new Sheet("command"), workflow: new Sheet("workflow") });

/** By their kinds. */
export const sheets = new Store(blank());
export const lastKind = new Store("command");
let submitted = new Map();

token.listen(() => {
  sheets.set(blank());
  lastKind.set("command");
  submitted = new Map();
});

export function clearSheet(kind) {
  putInForm(new Sheet(kind));
}

export function putInForm(sheet) {
  sheets.set({ ...sheets.value, [sheet.kind]: sheet.copy() });
}

/** Gives the function that files the sheet, as it is now and for the user of now, under an application's id. */
export function prepareRecord(sheet) {
  const [records, copy] = [submitted, sheet.copy()];
  return (id) => records.set(String(id), copy);
}

export function sheetOf(id) {
  return submitted.get(String(id));
}

export function hasUnsubmitted(kind) {
  return ![new Sheet(kind), ...submitted.values()].some((each) => each.equals(sheets.value[kind]));
}

/** As `useState`, with the value in a sheet's `typed` or `chosen`. */
export function useKept(values, name, initial) {
  const [value, show] = useState(values.has(name) ? values.get(name) : initial);
  const set = (next) => {
    values.set(name, next);
    show(next);
  };
  return [value, set];
}

/** As `useKept`, for a text that a link can give. The link's prevails over the one that was kept, until the user picks another. */
export function useLinked(values, name) {
  const [{ [name]: linked }, changeQuery] = useQuery();
  const [value, set] = useKept(values, name, "");
  useLayoutEffect(() => {
    if (linked) set(linked);
  }, [linked]);
  const pick = (picked) => {
    set(picked);
    if (linked) changeQuery({ [name]: null });
  };
  return [linked || value, pick];
}

/** Fills in each of the form's fields when it appears. Gives the function that notes a field's change. */
export function useTyped(form, { typed }) {
  const seen = useRef(new WeakSet()).current;
  useLayoutEffect(() => {
    for (const field of form.current.elements) {
      if (!seen.has(field) && typed.has(field.name)) fillIn(field, typed.get(field.name));
      seen.add(field);
    }
  });
  return (field) => field.name && typed.set(field.name, field[valueKey(field)]);
}

const valueKey = (field) => (field.type === "checkbox" ? "checked" : "value");

function fillIn(field, value) {
  // A parameter may have changed its type or its choices meanwhile.
  if (typeof value !== typeof field[valueKey(field)]) return;
  if (field.options && ![...field.options].some((option) => option.value === value)) return;
  field[valueKey(field)] = value;
  if (value) field.closest("details")?.setAttribute("open", "");
}
