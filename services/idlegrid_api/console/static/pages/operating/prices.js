// The grid's prices, and those that a group has of its own.

import { api } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Opener } from "../../ui/dialogs.js";
import { Card, Facts } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { SettingsDialog, decimal } from "./settings.js";

export const PRICED = [["cpu", "CPU-hour"], ["memory", "GiB-hour"], ["gpu", "GPU-hour"]];

export function usePrices() {
  return useLive((signal) => api.get("/prices", {}, { signal }), [], { every: 30 });
}

/** Unlike a cost, it is not rounded. */
export function price(value) {
  return value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 12 });
}

export function priceFacts(prices) {
  return PRICED.map(([name, unit]) => [`Price of a ${unit}`, price(prices[name])]);
}

/** For a SettingsDialog. With `usual`, an empty field stands for that price. */
export function priceSettings(prices, usual) {
  return PRICED.map(([name, unit]) => ({
    name, label: `Price of a ${unit}`, inputmode: "decimal", required: Boolean(prices) && !usual, placeholder: usual && `The default, ${price(usual[name])}`,
    hint: name === "memory" && "Of the memory that a job asks for", text: String(prices?.[name] ?? ""), parse: (text) => text && decimal(text),
  }));
}

/** A group's changes, with its three prices as the one setting that they are. */
export function withPrices(changes, fields, usual) {
  const { cpu, memory, gpu, ...others } = changes;
  if ([cpu, memory, gpu].every((each) => each === undefined)) return others;
  if (PRICED.every(([name]) => !fields[name].trim())) return { ...others, prices: null };
  const changed = PRICED.filter(([name]) => name in changes);
  return { ...others, prices: Object.fromEntries(changed.map(([name]) => [name, changes[name] === "" ? usual[name] : changes[name]])) };
}

export function DefaultPrices({ from: prices }) {
  const { isAdmin } = useIdentity();
  const save = (changes) => api.patch("/prices", changes).then(prices.reload);
  const edit = (close) => html`<${SettingsDialog} title="Default prices" settings=${priceSettings(prices.data.default)} onSave=${save} onClose=${close} />`;
  return html`
    <${Card} title="Default prices" note="For the workers whose group has none, or that are in no group"
      actions=${isAdmin && prices.data && html`<${Opener} class="small" aria-label="Edit the default prices" dialog=${edit}>Edit<//>`}>
      <${Loaded} from=${prices}>${(data) => html`<${Facts} of=${priceFacts(data.default)} />`}<//>
    <//>`;
}
