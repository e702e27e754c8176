import { api } from "../../lib/api.js";
import { useLive, useNow } from "../../lib/live.js";
import { html, useState } from "../../lib/view.js";
import { Page } from "../../ui/layout.js";
import { Loaded } from "../../ui/notices.js";
import { Calendar } from "./calendar.js";
import { List } from "./list.js";
import { asOfNow, isCurrent } from "./parts.js";
import { Request } from "./request.js";

const STAGES = ["offered", "confirmed", "active", "lapsed", "ended", "cancelled"];

export default function Reservations() {
  const listed = useLive((signal) => api.get("/reservations", {}, { signal }), [], { every: 5 });
  const [answer, setAnswer] = useState(null);
  const all = listed.data?.map(asOfNow) ?? [];
  useNow(all.some(isCurrent) || answer?.state === "offered");
  const onAnswer = (given) => {
    setAnswer(given);
    listed.reload();
  };
  const onChange = (changed) => (changed.id === answer?.id ? onAnswer(changed) : listed.reload());
  return html`
    <${Page} title="Reservations" summary="CPUs at an agreed time and price. Other jobs use them until yours need them">
      <${Request} answer=${answer?.id ? furthest(asOfNow(answer), all.find((each) => each.id === answer.id)) : answer} onAnswer=${onAnswer} />
      <${Loaded} from=${listed}>
        ${() => html`
          ${all.some(isCurrent) && html`<${Calendar} key="calendar" reservations=${all.filter(isCurrent)} />`}
          <${List} key="list" reservations=${all} onChange=${onChange} />`}
      <//>
    <//>`;
}

/** The list may be older than an answer, or know of a change that was made elsewhere. */
function furthest(answered, listed) {
  if (!listed) return answered;
  if (answered.state === "lapsed" && listed.state !== "offered") return listed;
  return STAGES.indexOf(listed.state) >= STAGES.indexOf(answered.state) && listed.state !== "lapsed" ? listed : answered;
}
