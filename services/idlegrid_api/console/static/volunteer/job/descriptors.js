// What a job has open. The shim's own classes set no limits, and behave less like Linux, whose answers must agree.

import { Fd } from "../../vendor/browser-wasi-shim/fd.js";
import { OpenDirectory, OpenFile } from "../../vendor/browser-wasi-shim/fs_mem.js";
import * as wasi from "../../vendor/browser-wasi-shim/wasi_defs.js";

const ALL_RIGHTS = (1n << 29n) - 1n;
const [MAY_READ, MAY_WRITE] = [BigInt(wasi.RIGHTS_FD_READ), BigInt(wasi.RIGHTS_FD_WRITE)];
const PROMPT_WRITES = 256;
const BATCH_BYTES = 64 << 10;
const LONGEST_NAME = 255;

function status(filetype, rights, flags = 0) {
  return { ret: 0, fdstat: Object.assign(new wasi.Fdstat(filetype, flags), { fs_rights_base: rights, fs_rights_inherited: rights }) };
}

/** Like a pipe: no terminal, and no seeking. */
class Stream extends Fd {
  fd_fdstat_get() {
    return status(wasi.FILETYPE_UNKNOWN, this.rights);
  }

  fd_filestat_get() {
    return { ret: 0, filestat: new wasi.Filestat(0n, wasi.FILETYPE_UNKNOWN, 0n) };
  }

  fd_seek() {
    return { ret: wasi.ERRNO_SPIPE, offset: 0n };
  }

  fd_tell() {
    return this.fd_seek();
  }
}

export class Inlet extends Stream {
  rights = MAY_READ;

  constructor(bytes) {
    super();
    this.rest = bytes;
  }

  fd_read(count) {
    const data = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return { ret: 0, data };
  }
}

/** It passes on what is written as the job runs, since nothing can be got from a thread that has been ended. */
export class Outlet extends Stream {
  rights = MAY_WRITE;
  #batch = new Uint8Array(BATCH_BYTES);
  #batched = 0;
  #writes = 0;

  constructor(name, folder, deliver) {
    super();
    Object.assign(this, { name, folder, deliver });
  }

  fd_write(data) {
    this.folder.chargeStream(data.length);
    if (this.#batched + data.length > BATCH_BYTES) this.flush();
    if (data.length > BATCH_BYTES || (data.length && ++this.#writes <= PROMPT_WRITES)) {
      this.deliver(this.name, data.slice());
    } else {
      this.#batch.set(data, this.#batched);
      this.#batched += data.length;
    }
    return { ret: 0, nwritten: data.length };
  }

  flush() {
    if (this.#batched) this.deliver(this.name, this.#batch.slice(0, this.#batched));
    this.#batched = 0;
  }
}

class FileDescriptor extends OpenFile {
  constructor(folder, file, rights, flags) {
    super(file);
    Object.assign(this, { folder, rights, flags });
    folder.opened.add(this);
  }

  fd_close() {
    this.folder.opened.delete(this);
    return 0;
  }

  fd_fdstat_get() {
    return status(wasi.FILETYPE_REGULAR_FILE, this.rights, this.flags);
  }

  fd_fdstat_set_flags(flags) {
    this.flags = flags;
    return 0;
  }

  fd_read(count) {
    return this.rights & MAY_READ ? super.fd_read(count) : { ret: wasi.ERRNO_BADF };
  }

  fd_pread(count, offset) {
    return this.rights & MAY_READ ? super.fd_pread(count, offset) : { ret: wasi.ERRNO_BADF };
  }

  fd_write(data) {
    if (this.flags & wasi.FDFLAGS_APPEND) this.file_pos = this.file.size;
    const answer = this.fd_pwrite(data, this.file_pos);
    this.file_pos += BigInt(answer.nwritten);
    return answer;
  }

  fd_pwrite(data, offset) {
    if (!(this.rights & MAY_WRITE)) return { ret: wasi.ERRNO_BADF, nwritten: 0 };
    if (offset < 0n) return { ret: wasi.ERRNO_INVAL, nwritten: 0 };
    if (data.length) {
      this.folder.resize(this.file, Math.max(this.file.data.length, Number(offset) + data.length));
      this.file.data.set(data, Number(offset));
    }
    return { ret: 0, nwritten: data.length };
  }

  fd_filestat_set_size(length) {
    if (length < 0n || !(this.rights & MAY_WRITE)) return wasi.ERRNO_INVAL;
    this.folder.resize(this.file, Number(length));
    return 0;
  }

  fd_filestat_set_times() {
    this.folder.touch(this.file);
    return 0;
  }

  fd_allocate() {
    return wasi.ERRNO_NOTSUP;
  }
}

class FolderDescriptor extends OpenDirectory {
  constructor(folder, directory) {
    super(directory);
    this.folder = folder;
  }

  fd_fdstat_get() {
    return status(wasi.FILETYPE_DIRECTORY, ALL_RIGHTS);
  }

  path_open(lookup, path, options, rights, inherited, flags) {
    if (hasLongName(path)) return { ret: wasi.ERRNO_NAMETOOLONG };
    const isNew = !this.path_lookup(path).inode_obj;
    const { ret, fd_obj: opened } = super.path_open(lookup, path, options, rights, inherited, flags);
    if (!opened) return { ret };
    if (isNew) this.folder.chargeName(path);
    if (opened.dir) return rights & MAY_WRITE ? { ret: wasi.ERRNO_ISDIR } : { ret, fd_obj: new FolderDescriptor(this.folder, opened.dir) };
    if (options & wasi.OFLAGS_TRUNC) this.folder.touch(opened.file);
    return { ret, fd_obj: new FileDescriptor(this.folder, opened.file, rights, flags) };
  }

  path_create_directory(path) {
    return this.path_lookup(path).inode_obj ? wasi.ERRNO_EXIST : super.path_create_directory(path);
  }

  path_link(path, entry, mayReplace) {
    if (hasLongName(path)) return wasi.ERRNO_NAMETOOLONG;
    if (!mayReplace && this.path_lookup(path).inode_obj) return wasi.ERRNO_EXIST;
    const ret = super.path_link(path, entry, mayReplace);
    this.folder.chargeName(path);
    return ret;
  }

  path_filestat_set_times(lookup, path) {
    const { ret, inode_obj: entry } = this.path_lookup(path);
    if (entry) this.folder.touch(entry);
    return ret;
  }

  path_readlink(path) {
    return { ret: this.path_lookup(path).ret || wasi.ERRNO_INVAL };
  }
}

/** The job's folder itself, which it finds open. */
export class Preopen extends FolderDescriptor {
  constructor(folder) {
    super(folder, folder.root);
  }

  fd_prestat_get() {
    return { ret: 0, prestat: wasi.Prestat.dir("/") };
  }
}

function hasLongName(path) {
  return path.split("/").some((name) => new TextEncoder().encode(name).length > LONGEST_NAME);
}
