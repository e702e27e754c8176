// A browser limits a module's memory only as the module itself declares. So the declaration is rewritten.

import { size } from "../../lib/format.js";
import { JobError } from "../rules/errors.js";

const HEADER = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const [TYPES, TABLES, MEMORIES] = [1, 4, 5];
const [FUNCTION_TYPE, REFERENCE_TYPES, HAS_MAXIMUM] = [0x60, [0x63, 0x64], 1];
const PAGE_BYTES = 64 << 10;
const MOST_PAGES = 65_536;
const MOST_TABLES = 4;
const MOST_TABLE_ENTRIES = 1_000_000;

/**
 * Returns the module's bytes, such that its memory cannot grow beyond twice `limit`. A job that has passed the limit
 * itself has failed: so it is known for what it is, and not by whatever the program does when malloc gives NULL.
 */
export function confined(bytes, limit) {
  if (HEADER.some((byte, at) => bytes[at] !== byte)) throw invalidModule("it does not begin as a WebAssembly module does");
  const reader = new Reader(bytes.subarray(HEADER.length));
  const parts = [HEADER];
  while (reader.rest.length) {
    const kind = reader.byte();
    const content = rewritten(kind, new Reader(reader.take(reader.number())), limit);
    parts.push([kind, ...encoded(content.length)], content);
  }
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
  return whole;
}

export function outOfMemory(limit) {
  return new JobError("out-of-memory", `it needed more than its limit on memory, ${size(limit)}; retry with a larger --memory`);
}

function invalidModule(cause) {
  return new WebAssembly.CompileError(`its module is refused, since ${cause}`);
}

function rewritten(kind, section, limit) {
  if (kind === TYPES) checkTypes(new Reader(section.rest));
  if (kind === TABLES) return eachOf(section, MOST_TABLES, "tables", () => cappedTable(section));
  if (kind === MEMORIES) return eachOf(section, 1, "memories", () => cappedMemory(section, limit));
  return section.rest;
}

function eachOf(section, most, noun, rewriteOne) {
  const count = section.number();
  if (count > most) throw invalidModule(`it has ${count} ${noun}, and the limit is ${most}`);
  return [count, ...Array.from({ length: count }, rewriteOne).flat()];
}

// Structs and arrays would live on the browser's own heap, which has no limit.
function checkTypes(section) {
  for (let types = section.number(); types > 0; types--) {
    if (section.byte() !== FUNCTION_TYPE) throw invalidModule("it uses garbage-collected types");
    skipValueTypes(section);
    skipValueTypes(section);
  }
}

function skipValueTypes(section) {
  for (let count = section.number(); count > 0; count--) {
    if (REFERENCE_TYPES.includes(section.byte())) section.number();
  }
}

function cappedTable(section) {
  const type = section.byte();
  if (type < 0x69) throw invalidModule("it has a table of typed references");
  return [type, ...cappedLimits(section, MOST_TABLE_ENTRIES, () => invalidModule("a table in it is too large"))];
}

function cappedMemory(section, limit) {
  return cappedLimits(section, Math.min(MOST_PAGES, Math.floor((2 * limit) / PAGE_BYTES)), () => outOfMemory(limit));
}

function cappedLimits(section, most, tooLarge) {
  const flags = section.byte();
  if (flags > HAS_MAXIMUM) throw invalidModule("it needs threads or 64-bit addresses");
  const least = section.number();
  if (least > most) throw tooLarge();
  return [HAS_MAXIMUM, ...encoded(least), ...encoded(Math.min(most, flags ? section.number() : most))];
}

/** As unsigned LEB128. */
function encoded(number) {
  return number < 128 ? [number] : [128 + (number % 128), ...encoded(Math.floor(number / 128))];
}

class Reader {
  constructor(bytes) {
    this.rest = bytes;
  }

  take(count) {
    if (count > this.rest.length) throw invalidModule("it is cut short");
    const taken = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return taken;
  }

  byte() {
    return this.take(1)[0];
  }

  number() {
    for (let [number, weight] = [0, 1]; weight < 2 ** 35; weight *= 128) {
      const byte = this.byte();
      number += (byte % 128) * weight;
      if (byte < 128) return number;
    }
    throw invalidModule("a number in it is too long");
  }
}
