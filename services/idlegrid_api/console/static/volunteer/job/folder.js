// A job's folder, in memory: its inputs, what it has changed, and how much room that takes.

import { size } from "../../lib/format.js";
import { Directory, File } from "../../vendor/browser-wasi-shim/fs_mem.js";
import { JobError, quoted } from "../rules/errors.js";
import { parentOf } from "../rules/paths.js";

const BYTES_PER_NAME = 512;
const FOLDER_MARK = ".idlegrid-folder";

export class Folder {
  root = new Directory(new Map());

  /** The files that have a descriptor, since one that has lost its name still takes room. */
  opened = new Set();

  #inputs = new Map();
  #inputSizes = new WeakMap();
  #changed = new WeakSet();
  #givenNames = 0;
  #limit;
  #usedAtMost = 0;
  #streamed = 0;

  /** `limit` is the bytes that the job may add to its inputs, with its stdout and stderr. */
  constructor(limit) {
    this.#limit = limit;
  }

  /** A later input takes the place of an earlier one. */
  addInput(path, bytes) {
    const [folder, name] = [this.makeFolders(parentOf(path)), path.split("/").at(-1)];
    if (name === FOLDER_MARK && !bytes.byteLength) return;
    if (folder.contents.get(name) instanceof Directory) throw clash(path);
    const file = new File(bytes);
    folder.contents.set(name, file);
    this.#inputs.set(path, file);
    this.#inputSizes.set(file, bytes.byteLength);
    this.#givenNames += 1;
  }

  makeFolders(path) {
    let folder = this.root;
    for (const name of path.split("/").filter(Boolean)) {
      if (!folder.contents.has(name)) {
        folder.contents.set(name, new Directory(new Map()));
        this.#givenNames += 1;
      }
      folder = folder.contents.get(name);
      if (!(folder instanceof Directory)) throw clash(path);
    }
    return folder;
  }

  find(path) {
    return path.split("/").reduce((entry, name) => entry?.contents?.get(name), this.root);
  }

  isUnchangedInput(path) {
    const file = this.find(path);
    return this.#inputs.get(path) === file && !this.#changed.has(file);
  }

  touch(file) {
    this.#changed.add(file);
  }

  /** Room is doubled, so that a file that is written in small pieces is not copied for each. */
  resize(file, length) {
    const old = file.data;
    this.touch(file);
    if (length > old.length) this.#charge(this.#added(file, length) - this.#added(file, old.length));
    if (length >= old.length && length <= old.buffer.byteLength) {
      file.data = new Uint8Array(old.buffer, 0, length);
    } else {
      file.data = new Uint8Array(new ArrayBuffer(Math.max(length, Math.min(2 * Math.min(length, old.length), this.#limit))), 0, length);
      file.data.set(old.subarray(0, length));
    }
  }

  chargeStream(bytes) {
    this.#charge(bytes);
    this.#streamed += bytes;
  }

  chargeName(name) {
    this.#charge(0, BYTES_PER_NAME + name.length);
  }

  /** What has been deleted is found out only when the limit seems to be passed. */
  #charge(coming, taken = 0) {
    this.#usedAtMost += coming + taken;
    if (this.#usedAtMost > this.#limit) this.#usedAtMost = this.#used() + coming;
    if (this.#usedAtMost > this.#limit) {
      throw new JobError("out-of-disk", `it wrote more than its limit on disk, ${size(this.#limit)}`);
    }
  }

  #used() {
    const entries = new Set([this.root, ...[...this.opened].map((descriptor) => descriptor.file)]);
    let bytes = this.#streamed - this.#givenNames * BYTES_PER_NAME;
    // A Set also goes through what is added meanwhile.
    for (const entry of entries) {
      if (entry instanceof File) bytes += this.#added(entry, entry.data.length);
      for (const [name, inner] of entry.contents ?? []) {
        entries.add(inner);
        bytes += BYTES_PER_NAME + name.length;
      }
    }
    return bytes;
  }

  #added(file, length) {
    return Math.max(0, length - (this.#inputSizes.get(file) ?? 0));
  }
}

function clash(path) {
  return new JobError("input-invalid", `${quoted(path)} cannot be made in the job's folder: a file and a folder share a path`);
}
