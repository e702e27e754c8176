import { farewell } from "../lib/session.js";
import { answerInvitation, invitation, signInWith } from "../lib/signing_in.js";
import { useStore } from "../lib/store.js";
import { html, useEffect } from "../lib/view.js";
import { Dialog } from "../ui/dialogs.js";
import { Field, Form } from "../ui/forms.js";
import { Notice } from "../ui/notices.js";
import { Copyable } from "../ui/texts.js";

export default function SignIn() {
  const remark = useStore(farewell);
  useEffect(() => {
    document.title = "Sign in · idlegrid";
  }, []);
  return html`
    <main class="sign-in">
      <div class="card card-body stack">
        <h1 class="row"><img src="logo.svg" alt="" />Sign in to idlegrid</h1>
        ${remark && html`<${Notice} tone="warning">${remark}<//>`}
        <p>This command opens the console, signed in:</p>
        <${Copyable} text="idlegrid console" />
        <${Form} label="Sign in" verb="Sign in" onSubmit=${(fields) => signInWith(fields.token)}>
          <${Field} label="Or paste a token" name="token" type="password" required
            hint="The browser does not keep it, but gets one of its own. An administrator makes yours with: idlegrid user add NAME" />
        <//>
      </div>
    </main>`;
}

/** Anyone can send a link, and what is submitted after following it would be theirs to read. */
export function Invitation() {
  const asked = useStore(invitation);
  if (!asked) return null;
  const [invited, current] = [asked.invited, asked.current].map(({ user, role }) => (role === "admin" ? `${user} (administrator)` : user));
  return html`
    <${Dialog} title=${`Sign in as ${invited}?`} onClose=${() => answerInvitation(false)}>
      <div class="stack">
        <p>You are signed in as <strong>${current}</strong>. If someone else sent you this link, they could read whatever you submit after switching.</p>
        <div class="row form-actions">
          <button type="button" class="primary" onClick=${() => answerInvitation(false)}>Stay signed in</button>
          <button type="button" onClick=${() => answerInvitation(true)}>Switch user</button>
        </div>
      </div>
    <//>`;
}
