import { sentence } from "../../lib/format.js";
import { usePostOnce } from "../../lib/post_once.js";
import { go, link } from "../../lib/router.js";
import { toast } from "../../ui/toasts.js";

/** Gives `submit(address, body)`, which goes on to the application and returns its id. */
export function useSubmit() {
  const post = usePostOnce();
  return async (address, body) => {
    const application = await post(address, body);
    for (const warning of application.warnings ?? []) toast(sentence(warning), "warning");
    go(link`/applications/${application.id}`);
    return application.id;
  };
}
