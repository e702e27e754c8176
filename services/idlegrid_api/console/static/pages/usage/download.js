import { request } from "../../lib/api.js";
import { save } from "../../lib/downloads.js";
import { html } from "../../lib/view.js";
import { Dialog, Opener } from "../../ui/dialogs.js";
import { Field, Form } from "../../ui/forms.js";
import { Icon } from "../../ui/icon.js";
import { SUBJECTS, titleOf } from "./measures.js";
import { PERIODS, dayText } from "./ranges.js";

const SEPARATORS = [["comma", "Comma"], ["semicolon", "Semicolon"], ["tab", "Tab"]];

/** Of the range and the filters in `scope`. */
export function Download({ scope, by }) {
  const download = async ({ period, separator, ...ticked }) => {
    const query = { ...scope, by: [period, ...Object.keys(ticked)].filter(Boolean).join() || ",", separator };
    const response = await request("GET", "/usage.csv", { query });
    save(await response.blob(), `usage-${dayText(scope.since)}-to-${dayText(Date.parse(scope.until) - 1)}.csv`);
  };
  const dialog = (close) => html`
    <${Dialog} title="Download as CSV" onClose=${close}>
      <${Form} verb="Download" onSubmit=${(fields) => download(fields).then(close)} onCancel=${close}>
        <p class="muted">It has the page's range and filters, and a row for each:</p>
        <div class="row ticks">
          ${SUBJECTS.map((name) => html`<${Field} key=${name} label=${titleOf(name)} name=${name} type="checkbox" defaultChecked=${name === by} />`)}
        </div>
        <div class="fields">
          <${Field} label="Period" name="period" defaultValue=${by} options=${[["", "The whole range"], ...PERIODS.map((each) => [each, titleOf(each)])]} />
          <${Field} label="Separator" name="separator" options=${SEPARATORS} defaultValue=${(0.5).toLocaleString().includes(",") ? "semicolon" : "comma"} />
        </div>
      <//>
    <//>`;
  return html`<${Opener} dialog=${dialog}><${Icon} name="download" />Download CSV<//>`;
}
