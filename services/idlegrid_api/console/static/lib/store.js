import { useLayoutEffect, useState } from "./view.js";

/** One value that several components show. */
export class Store {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const listener of [...this.#listeners]) listener(value);
  }

  /** Returns the function that stops listening. */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore(store) {
  const [, show] = useState(store.value);
  useLayoutEffect(() => {
    show(store.value);
    return store.listen(show);
  }, [store]);
  return store.value;
}

/** A text or null, which outlasts the page and is the same in every tab. */
export function savedStore(key) {
  const store = new Store(unlessForbidden(() => localStorage.getItem(key)));
  store.listen((value) => {
    unlessForbidden(() => (value === null ? localStorage.removeItem(key) : localStorage.setItem(key, value)));
  });
  addEventListener("storage", (event) => {
    if (event.key === key || event.key === null) store.set(event.newValue);
  });
  return store;
}

function unlessForbidden(useStorage) {
  try {
    return useStorage();
  } catch {
    return null;
  }
}
