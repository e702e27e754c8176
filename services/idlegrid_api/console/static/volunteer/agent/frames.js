// The protocol's JSON, which has whole numbers of 64 bits.

/** Text that is JSON already. */
export class Verbatim {
  constructor(text) {
    this.text = text;
  }
}

export function encode(value) {
  if (value instanceof Verbatim) return value.text;
  if (typeof value === "bigint") return String(value);
  if (typeof value === "string") return JSON.stringify(value.toWellFormed());
  if (Array.isArray(value)) return `[${value.map(encode)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const given = Object.entries(value).filter(([, inner]) => inner !== undefined);
  return `{${given.map(([key, inner]) => `${encode(key)}:${encode(inner)}`)}}`;
}

export function decode(bytes) {
  return JSON.parse(new TextDecoder().decode(bytes), (_, value, { source = "" } = {}) => {
    return /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
  });
}

export function base64(bytes) {
  return btoa(String.fromCharCode(...bytes));
}
