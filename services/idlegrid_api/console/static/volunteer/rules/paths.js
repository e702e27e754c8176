// The twin of idlegrid_model.paths.

import { quoted } from "./errors.js";

const MAX_PATH_BYTES = 4000;
export const MAX_PATH_DEPTH = 200;

/** The path without `.` and empty parts. If it could leave its folder, throws what `refusal` makes of the cause. */
export function cleanPath(path, refusal) {
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  const fault = faultOf(path, names);
  if (fault) throw refusal(`${quoted(path.slice(0, 200))} ${fault}`);
  return names.join("/");
}

function faultOf(path, names) {
  if (/^([A-Za-z]:)?[/\\]/.test(path)) return "is an absolute path; give one inside the job's folder";
  if (path.split(/[/\\]/).includes("..")) return "leads out of the job's folder; remove the '..'";
  if (path.includes("\0")) return "contains a NUL character";
  if (!names.length) return "names no file";
  if (new TextEncoder().encode(names.join("/")).length > MAX_PATH_BYTES) return `is too long: the limit on path length is ${MAX_PATH_BYTES} bytes`;
  if (names.length > MAX_PATH_DEPTH) return `is too deep: the limit on path depth is ${MAX_PATH_DEPTH} names`;
}

export function parentOf(path) {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}
