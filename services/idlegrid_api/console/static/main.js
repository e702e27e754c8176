import { api } from "./lib/api.js";
import { useLive } from "./lib/live.js";
import { identity, token } from "./lib/session.js";
import { followLinks, isFollowingLink, signOut } from "./lib/signing_in.js";
import { useStore } from "./lib/store.js";
import { html, render } from "./lib/view.js";
import SignIn, { Invitation } from "./pages/sign_in.js";
import { Shell } from "./shell.js";
import { Loaded } from "./ui/notices.js";
import { Toasts, toast } from "./ui/toasts.js";

async function identify(signal) {
  const session = await api.get("/console/session", {}, { signal });
  // It has no answer while the grid lacks a gateway, and the page on health must open then too.
  const info = await api.get("/info", {}, { signal }).catch(() => ({}));
  signal.throwIfAborted();
  identity.set({ ...info, ...session });
  return true;
}

function SignedIn() {
  const { data, error, reload } = useLive(identify, []);
  if (data) return html`<${Shell} />`;
  return html`
    <main class="sign-in">
      <div class="stack">
        <${Loaded} from=${{ error, reload }} />
        ${error && html`<div class="row centred"><button type="button" onClick=${signOut}>Use another token</button></div>`}
      </div>
    </main>`;
}

function Console() {
  const bearer = useStore(token);
  if (useStore(isFollowingLink) && !identity.value) return html`<${Loaded} from=${{}} />`;
  return bearer ? html`<${SignedIn} key=${bearer} />` : html`<${SignIn} />`;
}

// The page may reach only the warehouses that the grid had when it was loaded.
addEventListener("securitypolicyviolation", ({ effectiveDirective }) => {
  if (effectiveDirective === "connect-src") toast("The grid has a warehouse that this page does not know. Reload the page.", "warning");
});

followLinks();
render(html`<${Console} /><${Invitation} /><${Toasts} />`, document.getElementById("console"));
