// What a report's rows are of, and what is counted in them.

import { amount } from "../../lib/format.js";

export const SUBJECTS = ["user", "application", "group"];
export const NO_GROUP = "-";

export const MEASURES = new Map([
  ["cost", { title: "Cost", of: (row) => row.cost, format: amount }],
  ["cpu", { title: "CPU-hours", of: (row) => row.cpu_seconds / 3600, format: rounded }],
  ["memory", { title: "GiB-hours", of: (row) => row.memory_byte_seconds / 2 ** 30 / 3600, format: rounded }],
  ["gpu", { title: "GPU-hours", of: (row) => row.gpu_seconds / 3600, format: rounded }],
]);

export function hours(seconds) {
  return rounded(seconds / 3600);
}

function rounded(value) {
  return value.toLocaleString("en-US", { maximumFractionDigits: value < 0.1 ? 4 : value < 100 ? 2 : 0 });
}

export function titleOf(dimension) {
  return dimension[0].toUpperCase() + dimension.slice(1);
}

/** No two rows of a report have the same. */
export function subjectOf(row, dimension) {
  if (dimension === "user") return row.user;
  if (dimension === "group") return row.group ?? "No group";
  return row.application ? `${row.name?.trim() || "Application"} (${row.application})` : `Reservations of ${row.user}`;
}
