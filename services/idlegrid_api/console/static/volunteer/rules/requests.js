// Turns one task of an assignment into what its thread is asked to do.
// The twin of idlegrid_worker.execution.requests.

import { JobError } from "./errors.js";
import { escapeGlob } from "./globs.js";
import { DEFAULT_MEMORY, MOST_WRITTEN_BYTES } from "./limits.js";
import { cleanPath } from "./paths.js";
import { fill, hasPlaceholder } from "./placeholders.js";

/** Throws JobError. */
export function requestFor({ application, template }, task, worker) {
  const own = new Map([["index", String(task.index)], ...Object.entries(task.params ?? {})]);
  const values = new Map([...Object.entries(template.values ?? {}), ...own]);
  const clean = (path) => cleanPath(path, (cause) => new JobError("input-invalid", `this job's values cannot be used: ${cause}`));
  const prefixFor = (pattern) => (template.sweep && !hasPlaceholder(pattern, own) ? `${template.step}/${task.index}/` : "");
  const variables = new Map([
    ...Object.entries(template.env ?? {}).map(([name, text]) => [name, fill(text, values)]),
    ["IDLEGRID_JOB", `${application}_${task.job}`],
    ["IDLEGRID_INDEX", task.index],
    ["IDLEGRID_ATTEMPT", task.attempt],
    ["IDLEGRID_WORKER", worker],
  ]);
  return {
    command: template.run.map((word) => fill(word, values)),
    environment: [...variables.keys()].sort().map((name) => `${name}=${variables.get(name)}`),
    outputs: (template.outputs ?? []).map((pattern) => [clean(fill(pattern, values, escapeGlob)), prefixFor(pattern)]),
    required: (task.missing ?? []).map(clean),
    stdin: task.stdin == null ? null : clean(task.stdin),
    repetition: template.repetition ?? 0,
    successCode: template.success_code ?? 0,
    memory: template.memory || DEFAULT_MEMORY,
    disk: Math.min(template.disk || Infinity, MOST_WRITTEN_BYTES),
  };
}
