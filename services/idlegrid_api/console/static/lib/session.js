import { Store, savedStore, useStore } from "./store.js";

export const token = savedStore("idlegrid.token");

/** The answer to `GET /info`, once the token has been accepted. */
export const identity = new Store(null);

/** Why the user was signed out, if they did not ask for it. */
export const farewell = new Store(null);

token.listen(() => identity.set(null));

export function forgetToken(cause = null) {
  farewell.set(cause);
  token.set(null);
}

export function useIdentity() {
  const info = useStore(identity);
  return { ...info, isAdmin: info?.role === "admin" };
}
