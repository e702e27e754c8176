// How the browser gets a token of its own, from a link's ticket or a pasted token, and gives it up.

import { toast } from "../ui/toasts.js";
import { api, queryText } from "./api.js";
import { sentence } from "./format.js";
import { go, place } from "./router.js";
import { farewell, forgetToken, savedToken, token } from "./session.js";
import { Store } from "./store.js";

const SESSION = "/console/session";
const SPENT = "That link has been used, or has expired. The command idlegrid console makes another.";

export const isFollowingLink = new Store(false);

/** `{ticket, invited, current}`, while the user is asked whether to become someone else. */
export const invitation = new Store(null);

export async function signInWith(pasted) {
  const bearer = pasted.replace(/[\s\u200b]+/g, "").replace(/^["'“‘]|["'”’]$/g, "");
  if (!/^[!-~]+$/.test(bearer)) throw new Error("that is not an idlegrid token; check that it was copied whole");
  await api.get(SESSION, {}, { bearer }).catch((error) => {
    throw error.status === 403 ? new Error("that is a worker's token; sign in with a user's") : error;
  });
  try {
    await exchange(bearer);
  } catch (error) {
    if (error.status !== 503) throw error;
    // An operator needs the queues most while no coordinator answers.
    token.set(bearer);
    toast("No coordinator answers, so you are signed in only until this page is closed or reloaded.", "warning");
  }
}

export function signOut() {
  const bearer = token.value;
  // First, so that no request of an open page is refused.
  forgetToken();
  return revoke(bearer).catch((error) => {
    farewell.set(`This browser has forgotten its token, but could not revoke it: ${error.message}. Revoke it later, under Tokens.`);
  });
}

export function followLinks() {
  const look = ({ address, query: { ticket, ...query } }) => {
    if (ticket === undefined) return;
    go(`#${address}${queryText(query)}`, { replace: true });
    isFollowingLink.set(true);
    follow(ticket).catch(complain).finally(() => isFollowingLink.set(false));
  };
  look(place.value);
  place.listen(look);
}

export function answerInvitation(isAccepted) {
  const asked = invitation.value;
  invitation.set(null);
  if (asked) (isAccepted ? exchange : revoke)(asked.ticket).catch(complain);
}

async function follow(ticket) {
  if (!/^[\w-]+$/.test(ticket)) throw new Error("that link is damaged; check that it was copied whole");
  const invited = await api.get(SESSION, {}, { bearer: ticket });
  const current = token.value && (await api.get(SESSION).catch(unlessUnknown));
  if (current && (current.user !== invited.user || current.role !== invited.role)) {
    invitation.set({ ticket, invited, current });
  } else if (current?.kind === "browser") {
    // Other tabs may be in the middle of something, and the link must not stay good.
    await revoke(ticket);
  } else {
    await exchange(ticket);
    toast(`Signed in as ${invited.user}.`);
  }
}

async function exchange(bearer) {
  const issued = await api.post(SESSION, undefined, { bearer });
  const previous = savedToken.value;
  savedToken.set(issued.token);
  if (previous) await revoke(previous);
}

async function revoke(bearer) {
  const session = await api.get(SESSION, {}, { bearer }).catch(unlessUnknown);
  if (session && session.kind !== "standard") await api.delete(SESSION, { bearer }).catch(unlessUnknown);
}

function unlessUnknown(error) {
  if (error.status !== 401) throw error;
}

function complain(error) {
  const text = error.status === 401 ? SPENT : sentence(error.message);
  if (token.value) toast(text, "warning");
  else farewell.set(text);
}
