import { api } from "../../lib/api.js";
import { useLive } from "../../lib/live.js";
import { useQuery } from "../../lib/router.js";
import { html, useRef } from "../../lib/view.js";
import { Choice, Page } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { CommandForm } from "./command_form.js";
import { WorkflowForm } from "./workflow_form.js";

const KINDS = [["command", "Command"], ["workflow", "Workflow"]];

export default function Submit() {
  const [query, changeQuery] = useQuery();
  const kind = query.kind === "workflow" ? "workflow" : "command";
  const offered = useLive(loadOffered, []);
  // A form that has been shown is kept, with what was typed into it.
  const shown = useRef(new Set()).current.add(kind);
  const choose = (chosen) => changeQuery({ kind: chosen === "workflow" ? chosen : null });
  return html`
    <${Page} title="Submit" summary="Run a command or a workflow with your own files"
      actions=${html`<${Choice} label="What to run" options=${KINDS} value=${kind} onChange=${choose} />`}>
      <${Loaded} from=${offered}>
        ${({ modules, platforms }) => html`
          <div hidden=${kind !== "command"}>
            ${shown.has("command") && html`<${CommandForm} modules=${modules} module=${query.module} platforms=${platforms} />`}
          </div>
          <div hidden=${kind !== "workflow"}>${shown.has("workflow") && html`<${WorkflowForm} platforms=${platforms} />`}</div>`}
      <//>
    <//>`;
}

async function loadOffered(signal) {
  // Work can be submitted while no scheduler answers.
  const [modules, fleet] = await Promise.all([api.get("/modules", {}, { signal }), api.get("/fleet", {}, { signal }).catch(() => null)]);
  return { modules, platforms: fleet?.platforms ?? {} };
}
