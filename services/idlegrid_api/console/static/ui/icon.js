import { html } from "../lib/view.js";

const OUTLINES = {
  overview: "M4 20V11M10 20V4M16 20v-6M21 20H3",
  applications: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
  add: "M12 5v14M5 12h14",
  hosted: "M5 4h14v16H5zM10 9l5 3-5 3z",
  modules: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  reservations: "M4 6h16v14H4zM4 10.5h16M8 3.5v4M16 3.5v4",
  usage: "M6 3h12v18l-3-2-3 2-3-2-3 2zM9.5 8h5M9.5 12h5",
  workers: "M3 5h18v11H3zM9 20h6M12 16v4",
  groups: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  flocks: "M4 8h15M15.5 4.5L19 8l-3.5 3.5M20 16H5M8.5 12.5L5 16l3.5 3.5",
  volunteers: "M12 20l-7.2-7.4a4.7 4.7 0 017.2-6 4.7 4.7 0 017.2 6z",
  users: "M12 4a4 4 0 100 8 4 4 0 000-8zM4.5 20a7.5 6 0 0115 0",
  tokens: "M8 11a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM11.2 12.3L20 3.5M16.5 7l3 3",
  warehouses: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  queues: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  health: "M3 12h4l3-7 4 14 3-7h4",
  audit: "M6 3h9l4 4v14H6zM9.5 12h6M9.5 16h6",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  upload: "M12 16V5M7.5 9L12 4.5 16.5 9M5 20h14",
  search: "M10.5 4a6.5 6.5 0 100 13 6.5 6.5 0 000-13zM15.5 15.5L20 20",
};

export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${OUTLINES[name]} /></svg>`;
}
