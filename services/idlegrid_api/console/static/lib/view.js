// What every page draws with. A value that is put into `html` stays text.

import { h } from "../vendor/preact/preact.module.js";
import htm from "../vendor/htm/htm.module.js";

export const html = htm.bind(h);

export { Fragment, render } from "../vendor/preact/preact.module.js";
export * from "../vendor/preact/hooks.module.js";
