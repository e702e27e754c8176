// The menu, and the frame in which the page of the address is shown.

import { connection } from "./lib/events.js";
import { useLive } from "./lib/live.js";
import { match, place } from "./lib/router.js";
import { useIdentity } from "./lib/session.js";
import { signOut } from "./lib/signing_in.js";
import { useStore } from "./lib/store.js";
import { theme } from "./lib/theme.js";
import { html, useEffect, useErrorBoundary, useRef, useState } from "./lib/view.js";
import { ROUTES } from "./routes.js";
import { Icon } from "./ui/icon.js";
import { Choice, Page } from "./ui/layout.js";
import { Empty, Loaded } from "./ui/notices.js";

const CONNECTIONS = { connecting: ["waiting", "Connecting"], live: ["good", "Live"], lost: ["bad", "Reconnecting"] };
const THEMES = [[null, "Auto"], ["light", "Light"], ["dark", "Dark"]];

export function Shell() {
  const { address } = useStore(place);
  const route = ROUTES.find((each) => match(each.address, address));
  const [isMenuOpen, setMenuOpen] = useState(false);
  const [main, shown] = [useRef(), useRef(address)];
  useEffect(() => {
    if (shown.current === address) return;
    shown.current = address;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [address]);
  const [tone, text] = CONNECTIONS[useStore(connection)];
  return html`
    <div class="shell">
      <button type="button" class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
      <header class="side" data-open=${isMenuOpen} onKeyDown=${(event) => event.key === "Escape" && setMenuOpen(false)}>
        <div class="brand">
          <a href="#/"><img src="logo.svg" alt="" />idlegrid</a>
          <span class="connection small" data-state=${tone} role="status">${text}</span>
          <button type="button" class="quiet menu-button" aria-label="Menu" aria-expanded=${isMenuOpen}
            onClick=${() => setMenuOpen(!isMenuOpen)}><${Icon} name=${isMenuOpen ? "close" : "menu"} /></button>
        </div>
        <${Menu} current=${route?.under ?? route?.address} onChoice=${() => setMenuOpen(false)} />
        <${Account} />
      </header>
      <main ref=${main} tabindex="-1"><${Content} key=${address} route=${route} address=${address} /></main>
    </div>`;
}

function Menu({ current, onChoice }) {
  const { isAdmin } = useIdentity();
  const entries = ROUTES.filter((route) => route.menu && (isAdmin || !route.forAdmins));
  return html`
    <nav class="menu" aria-label="Pages">
      ${[...Map.groupBy(entries, (route) => route.menu[0])].map(([section, routes]) => html`
        <p class="menu-section">${section}</p>
        ${routes.map(({ address, menu: [, name, icon] }) => html`
          <a href=${`#${address}`} aria-current=${address === current ? "page" : undefined} onClick=${onChoice}>
            <${Icon} name=${icon} />${name}
          </a>`)}`)}
    </nav>`;
}

function Account() {
  const { user, isAdmin, version } = useIdentity();
  return html`
    <div class="account">
      <${Choice} label="Theme" options=${THEMES} value=${useStore(theme)} onChange=${(value) => theme.set(value)} />
      <div class="row spread">
        <div class="account-name">
          <strong>${user}</strong>
          <div class="muted small" title=${version && `idlegrid ${version}`}>${isAdmin ? "Administrator" : "User"}</div>
        </div>
        <button type="button" class="small" onClick=${signOut}>Sign out</button>
      </div>
    </div>`;
}

function Content({ route, address }) {
  const { isAdmin } = useIdentity();
  const [fault] = useErrorBoundary(reportError);
  const isAllowed = route && (isAdmin || !route.forAdmins);
  const module = useLive(async () => (isAllowed ? route.load() : null), []);
  if (!route) return html`<${DeadEnd} title="No such page">The address may be mistyped.<//>`;
  if (!isAllowed) return html`<${DeadEnd} title="For administrators">Your token is a user's.<//>`;
  // A browser does not fetch a module again that it has once failed to.
  if (fault || module.error) {
    return html`
      <${DeadEnd} title="This page could not be shown">
        <p>${(fault ?? module.error).message}</p>
        <button type="button" onClick=${() => location.reload()}>Reload</button>
      <//>`;
  }
  return html`<${Loaded} from=${module}>${(loaded) => html`<${loaded.default} ...${match(route.address, address)} />`}<//>`;
}

function DeadEnd({ title, children }) {
  return html`
    <${Page} title=${title}>
      <div class="card"><${Empty} icon="warning" title=${title}>${children}<a href="#/">Go to the overview</a><//></div>
    <//>`;
}
