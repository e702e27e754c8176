"""Has a child process set a module up, so that the agent keeps its size and the work can be ended at once."""

import asyncio
import subprocess
import sys
import time

import structlog

from idlegrid_model.states import Reason
from idlegrid_runtime.blocking import seen_through
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.inputs.contents import Tree, inspect_tree
from idlegrid_worker.inputs.forms import Form, Want
from idlegrid_worker.tasks import in_thread

log = structlog.get_logger()


async def set_up(source: str, entry: str, want: Want) -> Tree:
    if want.form is Form.ENVIRONMENT:
        return await _delegate("environments.child", "set up an environment", source, entry)
    form = "archive" if want.is_archive else "program"
    return await _delegate("wasm.compiling", "compiled WebAssembly", source, entry, want.file.path, form)


async def _delegate(module: str, done: str, source: str, entry: str, *arguments: str) -> Tree:
    """Raises JobError. However this ends, nothing is still writing to the entry."""
    started = time.monotonic()
    child = subprocess.Popen(
        [sys.executable, "-P", "-X", "utf8", "-m", f"idlegrid_worker.{module}", source, entry, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=sys.platform != "win32",
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0) | getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    ending = asyncio.ensure_future(in_thread(_complaint_of, child))
    try:
        complaint = await asyncio.shield(ending)
    finally:
        child.kill()
        await seen_through(ending)
    if complaint:
        reason, _, message = complaint.partition(" ")
        raise JobError(Reason(reason), message)
    tree = await in_thread(inspect_tree, entry, False)
    if tree is None:
        raise machine_fault(f"the process that sets up the module ended with status {child.returncode}")
    log.info(done, files=len(tree.files), seconds=round(time.monotonic() - started, 1))
    return tree


def _complaint_of(child: subprocess.Popen[bytes]) -> str:
    assert child.stdout is not None
    with child:
        return child.stdout.read().decode(errors="replace")
