import { counted } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { Field } from "../../ui/forms.js";
import { PLATFORMS, WASM } from "./add_build.js";

/** `platforms` has the number of workers with each. The commonest comes first. Volunteers run only modules. */
export function PlatformField({ platforms, hint }) {
  const present = Object.entries(platforms).filter(([name]) => name !== WASM).sort(([, one], [, other]) => other - one);
  const options = present.length
    ? present.map(([name, count]) => [name, `${name} (${counted(count, "worker")})`])
    : PLATFORMS.map((name) => [name, name]);
  return html`<${Field} label="Platform" name="platform" options=${[...options, ["", "Any"]]} hint=${hint} />`;
}
