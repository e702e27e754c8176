import { go } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { hasUnsubmitted, putInForm, sheetOf } from "./sheets.js";

/** Goes back to the form as it was when it made this application, if that was since the page was loaded. */
export function EditAgain({ application: { id, state } }) {
  const sheet = sheetOf(id);
  if (!sheet || !["failed", "cancelled"].includes(state)) return null;
  const run = () => {
    putInForm(sheet);
    go(`#/submit?kind=${sheet.kind}`);
  };
  const confirm = hasUnsubmitted(sheet.kind) && {
    title: "Replace what is in the form?",
    text: `It has a ${sheet.kind} that you have not submitted.`,
    verb: "Replace it",
  };
  return html`<${Action} run=${run} confirm=${confirm}>Edit and submit again<//>`;
}
