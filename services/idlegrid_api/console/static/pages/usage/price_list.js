import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { Table } from "../../ui/table.js";
import { PRICED, price, usePrices } from "../operating/prices.js";

export function PriceList() {
  const { isAdmin, administers } = useIdentity();
  const prices = usePrices();
  const columns = [
    { title: "Workers", cell: ([name]) => html`<span class="lines">${name}</span>` },
    ...PRICED.map(([key, title]) => ({ title, numeric: true, cell: ([, each]) => price(each[key]) })),
  ];
  const rowsOf = ({ groups, default: usual }) => {
    const own = Object.entries(groups).map(([name, each]) => [`Group ${name}`, each]);
    return [...own, [own.length ? "All others" : "All", usual]];
  };
  return html`
    <${Card} title="Prices" note="A job pays for what it asks for, at the prices of when it was assigned" flush
      actions=${(isAdmin || administers.length > 0) && html`<a class="small" href="#/groups">Set them under Groups</a>`}>
      <${Loaded} from=${prices}>${(data) => html`<${Table} label="Prices" columns=${columns} rows=${rowsOf(data)} />`}<//>
    <//>`;
}
