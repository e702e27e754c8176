// The console's pages. Each module's default export is its page, which is given the values in its address.

const page = (module) => () => import(`./pages/${module}.js`);

/** `under` is the entry of the menu that a page without one belongs to. */
export const ROUTES = [
  { address: "/", load: page("overview/overview"), menu: ["Work", "Overview", "overview"] },
  { address: "/applications", load: page("applications/list"), menu: ["Work", "Applications", "applications"] },
  { address: "/applications/:id", load: page("applications/application"), under: "/applications" },
  { address: "/jobs/:id", load: page("job/job"), under: "/applications" },
  { address: "/submit", load: page("submitting/submit"), menu: ["Work", "Submit", "add"] },
  { address: "/hosted", load: page("submitting/hosted"), menu: ["Work", "Hosted", "hosted"] },
  { address: "/hosted/:reference", load: page("submitting/hosted_form"), under: "/hosted" },
  { address: "/modules", load: page("submitting/modules"), menu: ["Work", "Modules", "modules"] },
  { address: "/reservations", load: page("reservations/reservations"), menu: ["Work", "Reservations", "reservations"] },
  { address: "/usage", load: page("usage/usage"), menu: ["Work", "Usage", "usage"] },
  { address: "/workers", load: page("operating/workers"), menu: ["Grid", "Workers", "workers"] },
  { address: "/workers/:name", load: page("operating/worker"), under: "/workers" },
  { address: "/groups", load: page("operating/groups"), menu: ["Grid", "Groups", "groups"] },
  { address: "/flocks", load: page("operating/flocks"), menu: ["Grid", "Flocks", "flocks"], forAdmins: true },
  { address: "/volunteers", load: page("operating/volunteers"), menu: ["Grid", "Volunteers", "volunteers"], forAdmins: true },
  { address: "/users", load: page("operating/users"), menu: ["Grid", "Users", "users"], forAdmins: true },
  { address: "/tokens", load: page("operating/tokens"), menu: ["Grid", "Tokens", "tokens"] },
  { address: "/health", load: page("operating/health"), menu: ["Services", "Health", "health"], forAdmins: true },
  { address: "/warehouses", load: page("operating/warehouses"), menu: ["Services", "Warehouses", "warehouses"], forAdmins: true },
  { address: "/queues", load: page("operating/queues"), menu: ["Services", "Queues", "queues"], forAdmins: true },
  { address: "/queues/:name", load: page("operating/dead_letters"), under: "/queues", forAdmins: true },
  { address: "/audit", load: page("operating/audit"), menu: ["Services", "Audit log", "audit"], forAdmins: true },
];
