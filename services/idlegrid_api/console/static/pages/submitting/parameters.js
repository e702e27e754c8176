// A form made from a workflow's parameters.

import { counted } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { FilePicker } from "../../ui/files.js";
import { Field } from "../../ui/forms.js";

export const takesFiles = (parameter) => parameter?.type === "file" || parameter?.type === "files";
const fieldName = (name) => `set.${name}`;

/** `files` is a Map from a parameter's name to the files that are chosen for it. */
export function ParameterFields({ parameters, files, onFiles }) {
  return Object.entries(parameters).map(([name, parameter]) => {
    if (!takesFiles(parameter)) return html`<${ValueField} key=${name} name=${name} parameter=${parameter} />`;
    return html`
      <${FilePicker} key=${name} label=${name} hint=${hint(parameter.description, withoutFiles(parameter.default))}
        multiple=${parameter.type === "files"} value=${files.get(name) ?? []}
        onChange=${(chosen) => onFiles(new Map(files).set(name, chosen))} />`;
  });
}

function withoutFiles(usual) {
  if (usual == null) return "Required";
  return usual.length ? `By default ${usual.length === 1 ? usual[0].path : counted(usual.length, "file")}` : "Optional";
}

function hint(...sentences) {
  return sentences.filter(Boolean).map((text) => (/[.?!]$/.test(text) ? text : `${text}.`)).join(" ");
}

function ValueField({ name, parameter: { type, description, choices = [], min, max, default: usual } }) {
  const shared = { label: name, name: fieldName(name) };
  if (type === "boolean") {
    return html`<${Field} ...${shared} type="checkbox" hint=${hint(description)} defaultChecked=${/^(true|yes|on|1)$/i.test(usual)} />`;
  }
  const bounds = [min != null && `at least ${min}`, max != null && `at most ${max}`];
  const kind = { integer: "A whole number", number: "A number" }[type];
  const isRequired = usual == null;
  const given = { ...shared, defaultValue: usual ?? "", required: isRequired };
  if (choices.length) {
    const options = [...new Set([...(choices.includes(usual) ? [] : [usual ?? ""]), ...choices])];
    return html`<${Field} ...${given} hint=${hint(description)} options=${options.map((each) => [each, each || "Choose one"])} />`;
  }
  // Numbers are typed as text, so that 007 and 1.10 keep their spelling.
  const help = hint(description, kind && [kind, ...bounds.filter(Boolean)].join(", "), isRequired && "Required");
  return html`<${Field} ...${given} hint=${help} as=${usual?.includes("\n") ? "textarea" : "input"} />`;
}

/** The arguments by name, once `send` has dealt with the files among them. */
export async function argumentsFrom(parameters, fields, files, send) {
  const declared = Object.entries(parameters);
  const chosenFor = (name) => files.get(name) ?? [];
  const lacking = declared.find(([name, each]) => takesFiles(each) && each.default == null && !chosenFor(name).length);
  if (lacking) throw new Error(`Choose ${lacking[1].type === "file" ? "a file" : "files"} for ${lacking[0]}.`);
  const sent = await send(declared.flatMap(([name]) => withinTheirFolder(chosenFor(name))));
  const given = declared.map(([name, parameter]) => {
    if (takesFiles(parameter)) return [name, chosenFor(name).length ? sent.splice(0, chosenFor(name).length) : undefined];
    const text = fields[fieldName(name)];
    if (parameter.type === "boolean") return [name, text !== undefined];
    return [name, ["integer", "number"].includes(parameter.type) ? text.trim() : text];
  });
  return Object.fromEntries(given);
}

// The parameter's own folder stands for the one that was chosen.
function withinTheirFolder(chosen) {
  const [folder] = chosen[0]?.path.match(/^[^/]+\//) ?? [""];
  const isShared = chosen.every((each) => each.path.startsWith(folder));
  return isShared ? chosen.map((each) => ({ ...each, path: each.path.slice(folder.length) })) : chosen;
}
