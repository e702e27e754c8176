import { html } from "../lib/view.js";

/**
 * A column is `{title, cell(row), numeric, minor, class}`; a minor one is left out on a narrow screen.
 * `empty` is shown in place of a table with no rows.
 */
export function Table({ label, columns, rows, rowKey, empty }) {
  if (!rows.length && empty) return empty;
  const classOf = (column) => [column.numeric && "numeric", column.minor && "minor", column.class].filter(Boolean).join(" ");
  return html`
    <div class="table-frame">
      <table aria-label=${label}>
        <thead><tr>${columns.map((column) => html`<th scope="col" class=${classOf(column)}>${column.title}</th>`)}</tr></thead>
        <tbody>
          ${rows.map((row, at) => html`
            <tr key=${rowKey ? rowKey(row) : at}>
              ${columns.map((column) => html`<td class=${classOf(column)}>${column.cell(row)}</td>`)}
            </tr>`)}
        </tbody>
      </table>
    </div>`;
}
