// From the command form's fields, which are named after a step's keys, to those keys. The grid reads their values.

const WORDS = [
  "name", "module", "array", "cpus", "memory", "disk", "gpus", "mpi", "timeout", "estimate", "retries", "priority", "requirements", "rank",
  "image", "stdin", "max_running", "max_failures", "quorum", "replicas", "checkpoint_every",
];
const LISTS = ["outputs", "inputs", "unpack", "param", "attr", "checkpoint"];
const SWITCHES = ["cache", "network", "speculate", "volunteers"];

/** `inputs` and `swept` are the paths of the files that were chosen as inputs, and for the `sweep`. */
export function commandKeys(fields, { sweep, inputs, swept }) {
  const keys = "run" in fields ? { run: [fields.run.trim(), ...lines(fields.arguments)] } : { shell: fields.shell };
  for (const key of WORDS) keys[key] = fields[key]?.trim();
  for (const key of LISTS) keys[key] = lines(fields[key]).map((line) => line.trim());
  for (const key of SWITCHES) keys[key] = key in fields && "true";
  keys.flock = "no_flock" in fields && "false";
  keys.env = lines(fields.env).map((line) => line.trimStart());
  keys.after = fields.after.split(/[\s,]+/).filter(Boolean);
  if (!keys.inputs.length) keys.inputs = inputs.filter((path) => !keys.unpack.includes(path));
  if (sweep === "each_file") keys.each_file = swept.toSorted();
  if (sweep === "each_line" || sweep === "each_row") keys[sweep] = swept[0] ?? lines(fields[sweep]);
  return Object.fromEntries(Object.entries(keys).filter(([, value]) => value?.length));
}

function lines(text = "") {
  return text.split(/\r?\n/).filter((line) => line.trim());
}
