import { api } from "./lib/api.js";
import { useLive } from "./lib/live.js";
import { identity, token } from "./lib/session.js";
import { useStore } from "./lib/store.js";
import { html, render } from "./lib/view.js";
import SignIn from "./pages/sign_in.js";
import { Shell } from "./shell.js";
import { Loaded } from "./ui/notices.js";
import { Toasts } from "./ui/toasts.js";

function SignedIn() {
  const info = useLive(async (signal) => {
    identity.set(await api.get("/info", {}, { signal }));
    return true;
  }, []);
  return html`<${Loaded} from=${info}>${() => html`<${Shell} />`}<//>`;
}

function Console() {
  const bearer = useStore(token);
  return html`${bearer ? html`<${SignedIn} key=${bearer} />` : html`<${SignIn} />`}<${Toasts} />`;
}

render(html`<${Console} />`, document.getElementById("console"));
