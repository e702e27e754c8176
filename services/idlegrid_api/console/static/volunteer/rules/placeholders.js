// The twin of idlegrid_model.placeholders. `values` is a Map.

/** Literal text at the even positions, and between them the names of the placeholders. */
function split(text, values) {
  const known = [...values.keys()].map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const parts = [""];
  let end = 0;
  for (const match of text.matchAll(new RegExp(String.raw`\{(\{(?:${known})\})\}|(?<!\$)\{(${known})\}`, "g"))) {
    parts[parts.length - 1] += text.slice(end, match.index) + (match[1] ?? "");
    if (match[2] !== undefined) parts.push(match[2], "");
    end = match.index + match[0].length;
  }
  parts[parts.length - 1] += text.slice(end);
  return parts;
}

export function fill(text, values, escape = String) {
  return split(text, values).map((part, at) => (at % 2 ? escape(values.get(part)) : part)).join("");
}

export function hasPlaceholder(text, values) {
  return split(text, values).length > 1;
}
