import { number } from "../../lib/format.js";
import { useIdentity } from "../../lib/session.js";
import { html } from "../../lib/view.js";
import { Card } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { activeFor, ownedBy, useApplications } from "../applications/list_pages.js";
import { ApplicationTable, NoApplications } from "../applications/list_table.js";

const ROWS = 8;
const COUNTED = 100;

/** The active ones, and in the room that is left, the user's latest. */
export function Applications() {
  const identity = useIdentity();
  const active = useApplications(activeFor(identity, COUNTED), { size: COUNTED, state: "active" });
  const latest = useApplications(ownedBy(identity.user, identity), { size: ROWS });
  const both = {
    data: active.data && latest.data && [...new Map([...active.data.applications, ...latest.data.applications].map((each) => [each.id, each])).values()],
    error: active.error ?? latest.error,
    reload: () => [active, latest].forEach((each) => each.reload()),
  };
  const count = active.data?.applications.length ?? 0;
  const more = identity.isAdmin ? "#/applications?list=active" : "#/applications?state=active";
  const link = count > ROWS
    ? html`<a class="small" href=${more}>All ${count < COUNTED && `${number(count)} `}active</a>`
    : html`<a class="small" href="#/applications">All of yours</a>`;
  return html`
    <${Card} title="Applications" note=${identity.isAdmin ? "Everyone's active ones, then your latest" : "Your active ones, then your latest"} actions=${link} flush>
      <${Loaded} from=${both}>
        ${(all) => html`<${ApplicationTable} applications=${all.slice(0, ROWS)} showsOwner=${identity.isAdmin} empty=${html`<${NoApplications} />`} />`}
      <//>
    <//>`;
}
