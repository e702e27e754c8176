import { api } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { useStore } from "../../lib/store.js";
import { html, useLayoutEffect, useRef } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Choice, Page } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { CommandForm } from "./command_form.js";
import { clearSheet, lastKind, sheets } from "./sheets.js";
import { WorkflowForm } from "./workflow_form.js";

const KINDS = [["command", "Command"], ["workflow", "Workflow"]];

export default function Submit() {
  const [query, changeQuery] = useQuery();
  const kind = kindIn(query) ?? lastKind.value;
  useLayoutEffect(() => lastKind.set(kind), [kind]);
  const { command, workflow } = useStore(sheets);
  const offered = useLive(loadOffered, []);
  // A form that has been shown stays in the page, so that its upload goes on.
  const shown = useRef(new Set()).current.add(kind);
  const clear = () => {
    changeQuery({ module: null, reservation: null });
    clearSheet(kind);
  };
  const confirm = { title: "Clear the form?", text: "What you typed and the files that you chose are taken out of it.", verb: "Clear it" };
  const actions = html`
    <${Action} class="quiet" run=${clear} confirm=${confirm}>Clear the form<//>
    <${Choice} label="What to run" options=${KINDS} value=${kind} onChange=${(chosen) => changeQuery({ kind: chosen })} />`;
  return html`
    <${Page} title="Submit" summary="Run a command or a workflow with your own files" actions=${actions}>
      <${Loaded} from=${offered}>
        ${({ modules, platforms }) => html`
          <div hidden=${kind !== "command"}>
            ${shown.has("command") && html`<${CommandForm} key=${command} sheet=${command} modules=${modules} platforms=${platforms} />`}
          </div>
          <div hidden=${kind !== "workflow"}>
            ${shown.has("workflow") && html`<${WorkflowForm} key=${workflow} sheet=${workflow} platforms=${platforms} />`}
          </div>`}
      <//>
    <//>`;
}

function kindIn({ kind, module }) {
  if (KINDS.some(([each]) => each === kind)) return kind;
  return module ? "command" : null;
}

async function loadOffered(signal) {
  // Work can be submitted while no scheduler answers.
  const [modules, fleet] = await Promise.all([api.get("/modules", {}, { signal }), api.get("/fleet", {}, { signal }).catch(() => null)]);
  return { modules, platforms: fleet?.platforms ?? {} };
}
