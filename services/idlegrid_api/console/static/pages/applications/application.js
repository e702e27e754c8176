import { api, path } from "../../lib/api.js";
import { counted, total } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { go, useQuery } from "../../lib/router.js";
import { useIdentity } from "../../lib/session.js";
import { html, useRef } from "../../lib/view.js";
import { Action } from "../../ui/dialogs.js";
import { Card, Page } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { Badge } from "../../ui/states.js";
import { Ago, Copyable } from "../../ui/texts.js";
import { EditAgain } from "../submitting/edit_again.js";
import { Actions } from "./actions.js";
import { Amend } from "./amend.js";
import { Failures } from "./failures.js";
import { useFollowing } from "./following.js";
import { Jobs } from "./jobs.js";
import { LevelMarks } from "./level_marks.js";
import { Progress, Waiting } from "./progress.js";
import { ServiceLevel } from "./service_level.js";
import { canRetry, stepTree } from "./step_tree.js";
import { Timeline } from "./timeline.js";
import { Workflow } from "./workflow.js";

// The more steps there are, the more seldom they are read.
const STEPS_A_SECOND = 500;

export default function Application({ id }) {
  const when = (status) => Number(status.id) === Number(id);
  const status = useLive((signal) => api.get(path`/applications/${id}`, {}, { signal }), [id], { every: 10, when });
  if (status.data) return html`<${Found} status=${status} />`;
  return html`<${Page} title=${`Application ${id}`} trail=${[["Applications", "#/applications"]]}><${Loaded} from=${status} /><//>`;
}

function Found({ status }) {
  const application = status.data;
  const { id, name, owner, state, counts } = application;
  const steps = useSteps(application);
  const { user, isAdmin } = useIdentity();
  const mayManage = isAdmin || user === owner;
  const onDone = () => [status, steps].forEach((each) => each.reload());
  const isSettled = state === "succeeded" && !steps.data?.get("").children.some(canRetry);
  const actions = mayManage && html`
    <${EditAgain} application=${application} />
    ${state === "active" && !application.service_level && html`<${Amend} application=${application} onDone=${onDone}>Set a deadline or budget<//>`}
    <${Actions} address=${path`/applications/${id}`} name=${`application ${id}`} application=${application} counts=${isSettled ? {} : counts} onDone=${onDone} />
    <${Delete} application=${application} />`;
  return html`
    <${Page} title=${name || `Application ${id}`} trail=${[["Applications", "#/applications"]]} actions=${actions}
      badge=${html`<${Badge} state=${application.stalled ? "held" : state} /><${LevelMarks} level=${application.service_level} />`} summary=${html`<${Summary} application=${application} />`}>
      <${Loaded} from=${status}>
        ${() => html`
          <${Progress} application=${application} />
          ${application.service_level && html`<${ServiceLevel} application=${application} mayManage=${mayManage} onDone=${onDone} />`}
          <${Waiting} application=${application} />
          <${Loaded} from=${steps}>${(tree) => html`<${Parts} application=${application} tree=${tree} mayManage=${mayManage} onDone=${onDone} />`}<//>`}
      <//>
    <//>`;
}

function useSteps({ id, revision }) {
  const count = useRef(0);
  const load = async (signal) => {
    const steps = await api.get(path`/applications/${id}/steps`, {}, { signal });
    count.current = steps.length;
    return stepTree(steps);
  };
  return useFollowing(load, [id], revision, Math.max(1, count.current / STEPS_A_SECOND));
}

function Parts(given) {
  const { application, tree } = given;
  const { failed, held } = application.counts;
  return html`
    ${Boolean(failed || held) && html`<${Failures} ...${given} />`}
    ${tree.size > 2 && html`<${Workflow} ...${given} />`}
    <${Jobs} ...${given} />
    <${Timeline} ...${given} />
    ${application.counts.succeeded > 0 && html`<${Fetching} application=${application} tree=${tree} />`}`;
}

function Summary({ application: { id, owner, submitted, shared_with: audience, key_id: key } }) {
  const readers = audience?.everyone ? ["everyone"] : [...(audience?.users ?? []), ...(audience?.groups ?? []).map((group) => `the group ${group}`)];
  const shared = readers.length > 3 ? counted(readers.length, "user or group", "users and groups") : readers.join(", ");
  return html`Application ${id} · submitted by ${owner} <${Ago} time=${submitted} />${shared && ` · shared with ${shared}`}${key && " · encrypted"}`;
}

function Delete({ application: { id, state, counts } }) {
  const run = async () => {
    await api.delete(path`/applications/${id}`);
    go("#/applications");
    return `Deleted application ${id}.`;
  };
  const confirm = {
    title: `Delete application ${id}?`,
    text: `${state === "active" ? "What is unfinished is cancelled. " : ""}The logs and outputs of its ${counted(total(counts), "job")} go for good.`,
    verb: "Delete it",
  };
  return html`<${Action} class="danger" run=${run} confirm=${confirm}>Delete<//>`;
}

function Fetching({ application: { id }, tree }) {
  const [query] = useQuery();
  const step = query.step && tree.get(query.step);
  if (!tree.values().some((each) => each.outputs?.length || each.transfers)) {
    return html`<${Card} title="Results" note="It keeps no files. This prints what its jobs wrote"><${Copyable} text=${`idlegrid logs ${id}`} /><//>`;
  }
  return html`
    <${Card} title="Results" note=${`This fetches ${step ? `the outputs of ${step.name}` : "its outputs"}. A single file is on its job's page`}>
      <${Copyable} text=${`idlegrid fetch ${id}${step ? ` --step ${step.name}` : ""}`} />
    <//>`;
}
