"""A runner's life: for each request, a folder, a process, its outputs and a reply."""

import os

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner import channel, outputs, posix
from idlegrid_worker.runner.messages import Reply, Request
from idlegrid_worker.runner.scratch import Scratch, changed_among, make_folders
from idlegrid_worker.runner.streams import Capture

# A runner that has listed this many has grown, and a job's peak memory is never measured below its runner's.
_MANY_FILES = 10_000


def main(root: str) -> None:
    scratch = Scratch(root)
    wakeup = posix.prepare()
    try:
        while True:
            request = channel.receive()
            if not isinstance(request, str):
                channel.send(_serve(request, scratch, wakeup))
    except channel.AgentGoneError:
        remove_quietly(root)


def _serve(request: Request, scratch: Scratch, wakeup: int) -> Reply:
    reply: Reply = {}
    stdout, stderr = Capture(request["spool"], "stdout"), Capture(request["spool"], "stderr")
    try:
        _run(request, scratch, posix.ProcessTree(wakeup, stdout, stderr, reply), reply)
    except (JobError, OSError) as error:
        failure = error if isinstance(error, JobError) else machine_fault(error)
        reply["failure"] = (failure.reason.value, str(failure))
    reply["stdout"], reply["stderr"] = stdout.finish(), stderr.finish()
    if (stdout.touched_disk or stderr.touched_disk or request["outputs"]) and not _needs_spool(reply):
        remove_quietly(request["spool"])
    try:
        scratch.clear()
    except OSError:
        reply["spent"] = True
    if len(reply.get("outputs", ())) > _MANY_FILES or (
        request["layout"] and len(request["layout"]["files"]) > _MANY_FILES
    ):
        reply["spent"] = True
    return reply


def _run(request: Request, scratch: Scratch, processes: posix.ProcessTree, reply: Reply) -> None:
    layout, rules = request["layout"], request["outputs"]
    if layout and (changed := changed_among([*layout["files"].values(), *layout["watched"]])):
        reply["changed"] = changed
        return
    scratch.enter()
    if layout:
        # A job that names an input as an output means to change it.
        named = {outputs.literal(glob) or "" for glob, _ in rules}
        scratch.fill(layout, copied=layout["files"] if request["copy_inputs"] else named)
    for path in request["required"]:
        if not (os.path.exists(path) or outputs.matches(path)):
            raise JobError(Reason.INPUT_MISSING, f"the input {path!r} was not submitted, and no earlier step made it")
    if rules:
        make_folders(filter(None, (outputs.parent_folder(glob) for glob, _ in rules)))
    environment = {"TMPDIR": scratch.temporary, "PWD": scratch.folder, **request["environment"]}
    processes.run(request["command"], environment, _stdin(request["stdin"]), request["timeout"])
    if scratch.linked and (changed := changed_among(scratch.linked)):
        reply["changed"] = changed
    if reply["status"] == 0 and "interrupted" not in reply:
        if (result := outputs.read_result(scratch)) is not None:
            reply["result"] = result
        if rules:
            reply["outputs"] = outputs.collect(scratch, rules, request["spool"])


def _stdin(path: str | None) -> str:
    if path is not None and not os.path.isfile(path):
        raise JobError(Reason.INPUT_MISSING, f"standard input {path!r} is not a file in the job's folder")
    return path or os.devnull


def _needs_spool(reply: Reply) -> bool:
    return "outputs" in reply or isinstance(reply["stdout"], int) or isinstance(reply["stderr"], int)
