import { Store, savedStore, useStore } from "./store.js";

/** The browser's own token, which all its tabs share. */
export const savedToken = savedStore("idlegrid.token");

/** What this tab sends: the saved one, unless the grid could not make one. */
export const token = new Store(savedToken.value);

/** The answers to `GET /info` and `GET /console/session`, once the token has been accepted. */
export const identity = new Store(null);

/** What the page for signing in has to say. */
export const farewell = new Store(null);

savedToken.listen((value) => token.set(value));
token.listen((value) => {
  identity.set(null);
  if (value) farewell.set(null);
});

export function forgetToken(cause = null) {
  farewell.set(cause && `You were signed out: ${cause}`);
  savedToken.set(null);
  token.set(null);
}

export function useIdentity() {
  const info = useStore(identity);
  const isAdmin = info?.role === "admin";
  return { ...info, isAdmin, mayManageGroup: (group) => isAdmin || Boolean(info?.administers.includes(group)) };
}
