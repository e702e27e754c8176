// The twin of idlegrid_worker.runner.files.outputs, for a folder in memory.

import { JobError, quoted } from "../rules/errors.js";
import { literal, nameMatches, unescapeGlob } from "../rules/globs.js";
import { MOST_OUTPUTS } from "../rules/limits.js";
import { MAX_PATH_DEPTH, cleanPath, parentOf } from "../rules/paths.js";
import { RESULT_FILE, checkedResult } from "../rules/result_file.js";

/** The deepest folder that all of a glob's matches are in. */
export function parentFolder(glob) {
  return literal(parentOf(glob)) ?? parentFolder(parentOf(glob));
}

/** Its text, or null. */
export function readResult(folder) {
  const file = folder.find(RESULT_FILE);
  if (!file || folder.isUnchangedInput(RESULT_FILE)) return null;
  if (!file.data) throw invalid(`${RESULT_FILE} is not a file that can be read`);
  return checkedResult(file.data);
}

/** `rules` are pairs of a glob and a prefix. Returns the bytes of each output, by its path. */
export function collect(folder, rules, repetition) {
  const outputs = new Map();
  for (const [glob, prefix] of rules) {
    for (const [path, file] of kept(folder, glob, repetition)) {
      outputs.set(cleanPath(prefix + path, (cause) => invalid(`the output ${cause}`)), file.data);
    }
  }
  if (outputs.size > MOST_OUTPUTS) throw invalid(`${outputs.size} outputs are too many: the limit for volunteers is ${MOST_OUTPUTS}`);
  return outputs;
}

/** Pairs of a path and what is there. */
export function matches(folder, glob) {
  const parts = glob.split("/");
  let folders = new Map([["", folder.root]]);
  for (const part of parts.slice(0, -1)) {
    const inner = part === "**" ? visibleFolders : (place) => named(place, part).filter(isFolder).map(asFolder);
    folders = new Map([...folders].flatMap((place) => inner(place)));
  }
  return [...folders].flatMap((place) => named(place, parts.at(-1)));
}

function kept(folder, glob, repetition) {
  const found = matches(folder, glob).flatMap((match) => filesIn(match));
  const written = found.filter(([path]) => path !== RESULT_FILE && !folder.isUnchangedInput(path));
  if (written.length) return written;
  const missing = (cause) => new JobError("output-missing", `the output ${quoted(literal(glob) ?? glob)} ${cause}`);
  if (!found.length) throw missing("matches no file that the job wrote; check the name, and that the job writes into its own folder");
  if (found.some(([path]) => path === RESULT_FILE)) {
    throw missing(`matches only ${RESULT_FILE}, which is kept as the job's result and is not an output file`);
  }
  // What an earlier iteration wrote stays the loop's output.
  if (repetition > 1) return [];
  throw missing("matches only inputs that the job did not change");
}

function named([above, { contents }], part) {
  // A name that exists is itself, even with brackets in it. One that the glob matches anyway hides no other match.
  const own = unescapeGlob(part);
  const isItself = literal(part) !== null || (contents.has(own) && !nameMatches(part, own));
  const names = isItself ? [own].filter((name) => contents.has(name)) : [...contents.keys()].filter((name) => nameMatches(part, name));
  return names.map((name) => [above + name, contents.get(name)]);
}

function visibleFolders(place, depth = 0) {
  checkDepth(place, depth);
  return [place, ...named(place, "*").filter(isFolder).flatMap((inner) => visibleFolders(asFolder(inner), depth + 1))];
}

function filesIn(match, depth = 0) {
  if (!isFolder(match)) return [match];
  checkDepth(match, depth);
  return [...match[1].contents].flatMap(([name, entry]) => filesIn([`${match[0]}/${name}`, entry], depth + 1));
}

function checkDepth([path], depth) {
  if (depth > MAX_PATH_DEPTH) throw invalid(`the output ${quoted(path.slice(0, 60))}... is too deep: the limit on path depth is ${MAX_PATH_DEPTH} names`);
}

function isFolder([, entry]) {
  return Boolean(entry.contents);
}

function asFolder([path, entry]) {
  return [`${path}/`, entry];
}

function invalid(message) {
  return new JobError("output-invalid", message);
}
