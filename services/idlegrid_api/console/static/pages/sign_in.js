import { api } from "../lib/api.js";
import { farewell, token } from "../lib/session.js";
import { useStore } from "../lib/store.js";
import { html } from "../lib/view.js";
import { Field, Form } from "../ui/forms.js";
import { Notice } from "../ui/notices.js";
import { Copyable } from "../ui/texts.js";

async function signIn(fields) {
  const bearer = fields.token.replace(/\s+/g, "").replace(/^["']|["']$/g, "");
  if (!/^[!-~]+$/.test(bearer)) throw new Error("that is not an idlegrid token; check that it was copied whole");
  const { role } = await api.get("/info", {}, { bearer });
  if (role === "worker") throw new Error("that is a worker's token; sign in with a user's");
  farewell.set(null);
  token.set(bearer);
}

export default function SignIn() {
  const cause = useStore(farewell);
  return html`
    <main class="sign-in">
      <div class="card card-body stack">
        <h1 class="row"><img src="logo.svg" alt="" />Sign in to idlegrid</h1>
        ${cause && html`<${Notice} tone="warning">You were signed out: ${cause}<//>`}
        <p>This command opens the console, signed in:</p>
        <${Copyable} text="idlegrid console" />
        <${Form} label="Sign in" verb="Sign in" onSubmit=${signIn}>
          <${Field} label="Or paste a token" name="token" type="password" required
            hint="An administrator makes one with: idlegrid user add NAME" />
        <//>
      </div>
    </main>`;
}
