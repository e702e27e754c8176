// What modules and hosted applications have in common: each is a version of someone's name.

import { api } from "../../lib/api.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";

export function reference(version) {
  return `${version.name}@${version.version}`;
}

/** It means the same to every user. */
export function fullReference(version) {
  return `${version.owner}/${reference(version)}`;
}

export function newestFirst(versions) {
  return versions.toSorted((one, other) => one.name.localeCompare(other.name) || new Date(other.created) - new Date(one.created));
}

export function Remove({ from, version, onRemoved }) {
  const { user, isAdmin } = useIdentity();
  const name = reference(version);
  const remove = async () => {
    await api.delete(`${from}/${encodeURIComponent(fullReference(version))}`);
    onRemoved();
    return `Removed ${name}.`;
  };
  const confirm = { title: `Remove ${name}?`, text: "Applications that were submitted with it go on.", verb: "Remove" };
  return (isAdmin || version.owner === user) && html`
    <${Action} class="small danger" aria-label=${`Remove ${name}`} run=${remove} confirm=${confirm}>Remove<//>`;
}
