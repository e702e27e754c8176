import { savedStore } from "./store.js";

/** `light`, `dark`, or null to follow the system. */
export const theme = savedStore("idlegrid.theme");

function apply() {
  document.documentElement.dataset.theme = theme.value ?? "system";
}

theme.listen(apply);
apply();
