// The twin of the globs in idlegrid_model.paths, which are those of Python's fnmatch.

const ESCAPED = /\[([*?[])\]/g;
const TOKEN = /\[(!?)(\][^\]]*|(?<=!)[^\]]+|(?<=\[)[^!\]][^\]]*)\]|./gsu;
const ANY_RUN = Symbol("*");

export function escapeGlob(text) {
  return text.replace(/[*?[]/g, "[$&]");
}

export function unescapeGlob(glob) {
  return glob.replace(ESCAPED, "$1");
}

/** The one path that a glob stands for, or null if it has a wildcard. */
export function literal(glob) {
  return /[*?[]/.test(glob.replace(ESCAPED, "")) ? null : unescapeGlob(glob);
}

/** Of one name in a folder. A leading dot must be spelled out. */
export function nameMatches(pattern, name) {
  if (name.startsWith(".") && !pattern.startsWith(".")) return false;
  const characters = [...name];
  // The positions that the tokens so far can reach, in order; this keeps many `*` from backtracking.
  let reached = [0];
  for (const accepts of [...pattern.matchAll(TOKEN)].map(testFor)) {
    if (!reached.length) return false;
    if (accepts === ANY_RUN) reached = Array.from({ length: characters.length + 1 - reached[0] }, (_, at) => reached[0] + at);
    else reached = reached.filter((at) => at < characters.length && accepts(characters[at])).map((at) => at + 1);
  }
  return reached.includes(characters.length);
}

function testFor([token, negation, members]) {
  if (token === "*") return ANY_RUN;
  if (members === undefined) return (character) => token === "?" || character === token;
  const ranges = [...members.matchAll(/(.)(?:-(.))?/gsu)].map(([, first, last = first]) => [first.codePointAt(0), last.codePointAt(0)]);
  return (character) => ranges.some(([first, last]) => first <= character.codePointAt(0) && character.codePointAt(0) <= last) !== Boolean(negation);
}
