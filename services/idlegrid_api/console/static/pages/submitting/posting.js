import { api } from "../../lib/api.js";
import { sentence } from "../../lib/format.js";
import { go, link } from "../../lib/router.js";
import { hex } from "../../lib/uploads.js";
import { useRef } from "../../lib/view.js";
import { toast } from "../../ui/toasts.js";

/**
 * Gives `submit(address, body)`, which goes on to the application and returns its id.
 * Sending the same again after a lost answer makes no second one.
 */
export function useSubmit() {
  const last = useRef({});
  return async (address, body) => {
    const sent = JSON.stringify([address, body]);
    if (sent !== last.current.sent) last.current = { sent, key: hex(crypto.getRandomValues(new Uint8Array(16))) };
    const application = await api.post(address, body, { headers: { "Idempotency-Key": last.current.key } });
    for (const warning of application.warnings ?? []) toast(sentence(warning), "warning");
    go(link`/applications/${application.id}`);
    return application.id;
  };
}
