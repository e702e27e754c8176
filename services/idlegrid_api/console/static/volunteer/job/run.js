// Runs one job to its end, in a thread that has nothing else to do.

import { WASIProcExit } from "../../vendor/browser-wasi-shim/wasi.js";
import { JobError, failureOf, quoted } from "../rules/errors.js";
import { confined, outOfMemory } from "./confinement.js";
import { Inlet, Outlet, Preopen } from "./descriptors.js";
import { Folder } from "./folder.js";
import { collect, matches, parentFolder, readResult } from "./outputs.js";
import { System } from "./system.js";

const SIGABRT = 6;

let latest = {};

/**
 * `request` is of `requestFor`, with `module` and `inputs`, whose files have a `blob`.
 * `tell` is given `{begun}` as the job's own code is entered, and `{stream, bytes}` as it writes.
 */
export async function run(request, tell) {
  const reply = { seconds: 0, cpu_seconds: 0, peak_memory: 0 };
  try {
    const folder = await prepare(request);
    await execute(request, folder, tell, reply);
    const [result, outputs] = [readResult(folder), collect(folder, request.outputs, request.repetition)];
    return { ...reply, result, outputs: [...outputs].map(([path, bytes]) => ({ path, blob: new Blob([bytes]) })) };
  } catch (error) {
    return { ...reply, ...failureOf(error) };
  }
}

async function prepare({ inputs, required, outputs, stdin, disk }) {
  const folder = new Folder(disk);
  for (const { path, blob } of inputs) folder.addInput(path, await blob.arrayBuffer());
  const absent = required.find((path) => !folder.find(path) && !matches(folder, path).length);
  if (absent) throw new JobError("input-missing", `the input ${quoted(absent)} was not submitted, and no earlier step made it`);
  for (const [glob] of outputs) folder.makeFolders(parentFolder(glob));
  if (stdin && !folder.find(stdin)?.data) throw new JobError("input-missing", `standard input ${quoted(stdin)} is not a file in the job's folder`);
  return folder;
}

async function compiled({ module, memory }) {
  if (latest.sha256 !== module.sha256 || latest.memory !== memory) {
    const code = await WebAssembly.compile(confined(new Uint8Array(await module.blob.arrayBuffer()), memory));
    latest = { sha256: module.sha256, memory, code };
  }
  return latest.code;
}

async function execute(request, folder, tell, reply) {
  const outlets = ["stdout", "stderr"].map((name) => new Outlet(name, folder, (stream, bytes) => tell({ stream, bytes })));
  const inlet = new Inlet(request.stdin ? folder.find(request.stdin).data : new Uint8Array());
  const system = new System(request.command, request.environment, [inlet, ...outlets, new Preopen(folder)]);
  const code = await compiled(request);
  // A module's start function runs as it is instantiated.
  tell({ begun: true });
  const began = performance.now();
  system.inst = await WebAssembly.instantiate(code, { wasi_snapshot_preview1: system.calls });
  const { _start: start, memory } = system.inst.exports;
  if (!start || !memory) throw new WebAssembly.LinkError("its module must export _start and memory");
  const ending = endingOf(start);
  for (const outlet of outlets) outlet.flush();
  reply.seconds = (performance.now() - began) / 1000;
  reply.cpu_seconds = Math.max(0, reply.seconds - system.sleptMs / 1000);
  reply.peak_memory = memory.buffer.byteLength;
  if (reply.peak_memory > request.memory) throw outOfMemory(request.memory);
  judge(system.fault ?? ending, request, reply);
}

function endingOf(start) {
  try {
    start();
    return new WASIProcExit(0);
  } catch (thrown) {
    return thrown;
  }
}

function judge(ending, { successCode }, reply) {
  if (ending instanceof WASIProcExit) {
    reply.exit_code = ending.code & 255;
    if (reply.exit_code !== successCode) throw new JobError("exit-code", `it exited with status ${reply.exit_code}`);
  } else if (ending instanceof JobError || /allocation failed|out of memory/i.test(ending?.message ?? ending)) {
    throw ending;
  } else {
    reply.signal = SIGABRT;
    throw new JobError("signal", `it was ended by a WebAssembly trap: ${ending?.message ?? "an exception was not caught"}`);
  }
}
