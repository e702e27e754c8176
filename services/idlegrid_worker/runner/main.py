"""A runner's life: for each request, a folder, a process, its outputs and a reply."""

import contextlib
import os
import sys
from collections.abc import Callable

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, as_job_error
from idlegrid_worker.portable import is_within
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner import channel, programs, wasm
from idlegrid_worker.runner.files import outputs, shared_folder
from idlegrid_worker.runner.files.scratch import PLAIN, Scratch, make_folders
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.host import Host
from idlegrid_worker.runner.limits import Guard
from idlegrid_worker.runner.messages import Reply, Request, Saving
from idlegrid_worker.runner.saving import FileSaver, Saver
from idlegrid_worker.runner.tree import Tree
from idlegrid_worker.runner.watch import Watch

# A runner that has listed this many has grown, and a job's peak memory is never measured below its runner's.
_MANY_FILES = 10_000

NewTree = Callable[[Request, Capture, Capture], Tree]
NewSaver = Callable[[Saving, Tree, str, Reply, Scratch], Saver]


def main(root: str) -> None:
    serve(Scratch(root), Host().new_tree)


def serve(scratch: Scratch, new_tree: NewTree, new_saver: NewSaver = FileSaver) -> None:
    try:
        while True:
            request = channel.receive()
            if isinstance(request, dict):
                channel.send(_serve(request, scratch, new_tree, new_saver))
    except channel.AgentGoneError:
        with contextlib.suppress(OSError):
            scratch.remove()


def _serve(request: Request, scratch: Scratch, new_tree: NewTree, new_saver: NewSaver) -> Reply:
    reply: Reply = {}
    request["spool"] = scratch.reach(request["spool"])
    transfer = request.get("transfer")
    stdout, stderr = _open_passages(request, scratch)
    try:
        tree = new_tree(request, stdout, stdout if transfer and transfer["joins_streams"] else stderr)
        try:
            _run(request, scratch, tree, new_saver, (stdout, stderr), reply)
        finally:
            stdout.complete()
            stderr.complete()
    except (JobError, OSError) as error:
        failure = as_job_error(error)
        reply["failure"] = (failure.reason.value, str(failure))
        # What it has mounted may have been removed, and made anew.
        if failure.reason is Reason.WORKER_ERROR:
            reply["spent"] = True
    reply["stdout"], reply["stderr"] = stdout.finish(), stderr.finish()
    may_have_spool = stdout.touched_disk or stderr.touched_disk or request["outputs"] or transfer or "saving" in request
    if may_have_spool and not _needs_spool(reply) and "ranks" not in request:
        remove_quietly(request["spool"])
    scratch.copier = PLAIN
    try:
        scratch.clear()
    except OSError:
        reply["spent"] = True
    if len(reply.get("outputs", ())) > _MANY_FILES or (
        request["layout"] and len(request["layout"]["files"]) > _MANY_FILES
    ):
        reply["spent"] = True
    return reply


def _open_passages(request: Request, scratch: Scratch) -> tuple[Capture, Capture]:
    """Settles how files enter and leave the job's folder, and returns where its stdout and stderr go."""
    spool = request["spool"]
    if "key" in request:
        from idlegrid_worker.runner.files.encryption import Encryption

        scratch.copier = encryption = Encryption(request["key"])
        return encryption.capture(spool, "stdout"), encryption.capture(spool, "stderr")
    if "ranks" in request:
        from idlegrid_worker.runner.ranks.logs import JointLog

        return JointLog(spool, "stdout"), JointLog(spool, "stderr")
    spooled = request["transfer"]["streams"] if "transfer" in request else ()
    return (
        Capture(spool, "stdout", always_spooled="stdout" in spooled),
        Capture(spool, "stderr", always_spooled="stderr" in spooled),
    )


def _run(
    request: Request, scratch: Scratch, tree: Tree, new_saver: NewSaver, captures: tuple[Capture, Capture], reply: Reply
) -> None:
    layout = request["layout"]
    cached = [*layout["files"].values(), *layout["watched"]] if layout else []
    if layout and "archives" in layout:
        cached += [archive for _, archive in layout["archives"]]
    if "saving" in request:
        cached += request["saving"].get("image", {}).values()
    if cached and (changed := scratch.changed_among(cached)):
        reply["changed"] = changed
        return
    _prepare(request, scratch)
    saver = new_saver(request["saving"], tree, request["spool"], reply, scratch) if "saving" in request else None
    if saver and not saver.take_up():
        reply["started_over"] = True
        scratch.clear()
        _prepare(request, scratch)
    environment = {"TMPDIR": scratch.temporary, "PWD": scratch.folder, **request["environment"]}
    if "transfer" in request:
        shared_folder.prepare(request, environment, scratch)
    if sys.platform == "linux" and "mounts" in request:
        from idlegrid_worker.runner.mounts import MountedTree

        assert isinstance(tree, MountedTree)
        with tree.mounted(request["mounts"], scratch, reply):
            _execute(request, environment, scratch, tree, saver, captures, reply)
    else:
        _execute(request, environment, scratch, tree, saver, captures, reply)
    if scratch.linked and (changed := scratch.changed_among(scratch.linked)):
        reply["changed"] = changed
    if "interrupted" not in reply:
        _collect(request, scratch, reply)


def _execute(
    request: Request,
    environment: dict[str, str],
    scratch: Scratch,
    tree: Tree,
    saver: Saver | None,
    captures: tuple[Capture, Capture],
    reply: Reply,
) -> None:
    command, stdin = request["command"], os.devnull if tree.alive else programs.input_path(request["stdin"])

    def start() -> None:
        with scratch.as_job():
            tree.start(command, environment, stdin)

    guard = Guard(request["limits"], tree, scratch, captures)
    Watch(tree, guard, saver, captures, request, reply).run(start)
    if "wasm" in request and "interrupted" not in reply:
        with scratch.as_job():
            wasm.add_fault(scratch.temporary, reply)
    if reply["status"] == 127 and "image" not in request:
        with scratch.as_job():
            _check_program(request, environment["PATH"])


def _collect(request: Request, scratch: Scratch, reply: Reply) -> None:
    spool = request["spool"]
    if "ranks" in request:
        reply["unmatched"] = {}
    if "transfer" in request:
        shared_folder.collect(request, scratch, reply)
        if "ranks" in request:
            from idlegrid_worker.runner.ranks.logs import add_own_files

            add_own_files(request["ranks"]["own"], spool, reply.setdefault("outputs", []))
    elif reply["status"] == request.get("success_code", 0):
        if (result := outputs.read_result(scratch)) is not None:
            reply["result"] = result
        if rules := request["outputs"]:
            reply["outputs"] = outputs.collect(
                scratch, rules, spool, request.get("repetition", 0), reply.get("unmatched")
            )


def _prepare(request: Request, scratch: Scratch) -> None:
    layout, rules, saving = request["layout"], request["outputs"], request.get("saving")
    scratch.enter(request)
    if layout:
        # A job that names an input as an output means to change it.
        named = {outputs.literal(glob) or "" for glob, _ in rules}
        # In a loop any output may be its state. Elsewhere a wide pattern must not have a shared input copied.
        if "repetition" in request:
            named |= {path for path in layout["files"] if outputs.fits(path, rules)}
        if saving:
            named |= {path for path in layout["files"] if is_within(path, saving["paths"])} | {*saving["restored"]}
        scratch.fill(layout, copied=layout["files"] if request["copy_inputs"] else named)
        scratch.count_as_written(saving["restored"] if saving else ())
    for path in request["required"]:
        if not (os.path.exists(path) or outputs.matches(path)):
            raise JobError(Reason.INPUT_MISSING, f"the input {path!r} was not submitted, and no earlier step made it")
    if rules:
        make_folders(filter(None, (outputs.parent_folder(glob) for glob, _ in rules)))
    # A program that was written for HTCondor makes its own folders, and may fail if they are there.
    if saving and "transfer" not in request:
        make_folders(filter(None, map(os.path.dirname, saving["paths"])))


def _check_program(request: Request, search_path: str) -> None:
    """With a wrapper or `#!/usr/bin/env`, it is they that fail to find it."""
    if "program" in request:
        programs.locate(request["program"], search_path)
    if fault := programs.interpreter_fault(request.get("program", request["command"][0]), search_path):
        raise fault


def _needs_spool(reply: Reply) -> bool:
    return (
        "outputs" in reply or "saved" in reply or isinstance(reply["stdout"], int) or isinstance(reply["stderr"], int)
    )
