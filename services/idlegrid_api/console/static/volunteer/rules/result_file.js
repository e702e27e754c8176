import { JobError } from "./errors.js";

export const RESULT_FILE = "result.json";

const MAX_RESULT_BYTES = 64 << 10;
const MAX_NESTING = 50;
const TOKEN = /"(?:[^"\\]|\\.)*"|[[\]{}]|-?\d[\d.eE+-]*/g;

/**
 * Returns its text, which goes to the grid unparsed: JavaScript would turn 1.0 into 1 and round large integers.
 * Refuses what the Python worker refuses, since a report that the gateway cannot read would end the session.
 */
export function checkedResult(bytes) {
  if (bytes.length > MAX_RESULT_BYTES) {
    throw new JobError("output-invalid", `${RESULT_FILE} is larger than the limit on result size, 64 KiB; give large data another name`);
  }
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    JSON.parse(text);
    if (!text.trimStart().startsWith("{")) throw new Error("it holds another kind of value");
    checkTokens(text);
    return text;
  } catch (error) {
    throw new JobError("output-invalid", `${RESULT_FILE} must hold one JSON object: ${error.message}`);
  }
}

function checkTokens(text) {
  let depth = 0;
  for (const [token] of text.matchAll(TOKEN)) {
    if ("[{".includes(token)) depth += 1;
    else if ("]}".includes(token)) depth -= 1;
    else checkValue(token);
    if (depth > MAX_NESTING) throw new Error(`it is nested too deeply: the limit on nesting depth is ${MAX_NESTING} levels`);
  }
}

function checkValue(token) {
  if (token.startsWith('"')) {
    if (!JSON.parse(token).isWellFormed()) throw new Error("a string in it has half of a surrogate pair");
  } else if (/^-?\d+$/.test(token)) {
    if (BigInt.asIntN(64, BigInt(token)) !== BigInt(token)) throw new Error("a whole number in it needs more than 64 bits; write it as a string");
  } else if (!Number.isFinite(Number(token))) {
    throw new Error("a number in it is out of range");
  }
}
