"""What a request needs besides, for a job whose files pass through a shared folder as they do in HTCondor."""

import os
import posixpath
from collections.abc import Mapping

from idlegrid_model import words
from idlegrid_model.checkpoints import TRANSCRIPTS
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import StreamName
from idlegrid_model.paths import clean_path
from idlegrid_model.placeholders import fill
from idlegrid_model.states import Reason
from idlegrid_model.sweeps import placeholder_values
from idlegrid_model.transfers import FOLDER_MARK, Transfer, typed_path
from idlegrid_worker.errors import JobError
from idlegrid_worker.jobs import Job
from idlegrid_worker.runner import messages
from idlegrid_worker.runner.messages import Layout, Request

_THREAD_COUNTS = (
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
)
_EXPORTED_FUNCTION = "BASH_FUNC_"


def add_transfer(request: Request, job: Job, transfer: Transfer, base: Mapping[str, str]) -> None:
    """`base` is the environment that the job would have without its own. Raises JobError."""
    if job.task.absent:
        raise _absence(job.task.absent)
    template = job.assignment.template
    values = template.with_constants(placeholder_values(job.task.index, job.task.params))
    streams = _stream_paths(transfer, values)
    joins_streams = len(streams) == 2 and streams["stdout"] == streams["stderr"]
    program = transfer.program and posixpath.basename(fill(transfer.program, values))
    request["transfer"] = messages.Transfer(
        outputs=None if transfer.outputs is None else _outputs([fill(typed, values) for typed in transfer.outputs]),
        whole=transfer.whole,
        program=program,
        folder_mark=FOLDER_MARK,
        streams=[*streams],
        joins_streams=joins_streams,
        home=base.get("HOME"),
    )
    request["environment"] = _environment(request, base, template.cpus, job.slot)
    if "saving" in request and request["saving"]["paths"]:
        _save_streams(request, [*streams])


def _absence(paths: list[str]) -> JobError:
    shown = [repr(typed_path(path)) for path in paths]
    subject = f"the input {shown[0]} is" if len(shown) == 1 else f"the inputs {words.listing(shown)} are"
    return JobError(Reason.INPUT_MISSING, f"{subject} not in the submit folder: neither submitted, nor left by a job")


def _stream_paths(transfer: Transfer, values: Mapping[str, str]) -> dict[StreamName, str]:
    folder = fill(transfer.initialdir, values)
    return {
        name: posixpath.normpath(posixpath.join(folder, fill(path, values)))
        for name, path in transfer.streams().items()
    }


def _outputs(names: list[str]) -> list[str]:
    paths = [posixpath.normpath(name) for name in names if name]
    try:
        return [path if path == "." else clean_path(path) for path in paths]
    except InvalidError as error:
        raise JobError(Reason.OUTPUT_INVALID, f"the output {error}") from None


def _environment(request: Request, base: Mapping[str, str], cpus: int, slot: int) -> dict[str, str]:
    """The job's own variables may be all of the submitter's."""
    own = request["environment"]
    if "image" in request:
        # Only the engine knows a home that can be written to, and Apptainer refuses the names of functions.
        own = {name: value for name, value in own.items() if name != "HOME" and not name.startswith(_EXPORTED_FUNCTION)}
    lacking = [folder for folder in base["PATH"].split(os.pathsep) if folder not in own["PATH"].split(os.pathsep)]
    return {
        **dict.fromkeys(_THREAD_COUNTS, str(cpus)),
        **own,
        "PATH": os.pathsep.join(filter(None, (own["PATH"], *lacking))),
        "BATCH_SYSTEM": "HTCondor",
        "_CONDOR_SLOT": f"slot1_{slot}",
    }


def _save_streams(request: Request, streams: list[StreamName]) -> None:
    """What earlier attempts printed comes with the checkpoint's files, and is not for the job's folder."""
    layout, saving = request["layout"], request["saving"]
    files = dict(layout["files"]) if layout else {}
    earlier = {name: files.pop(path) for name, path in TRANSCRIPTS.items() if path in saving["restored"]}
    saving["transcripts"] = [
        (TRANSCRIPTS[name], name, earlier[name][0] if name in earlier else None) for name in streams
    ]
    if layout and earlier:
        watched = [*layout["watched"], *earlier.values()]
        request["layout"] = Layout(folders=layout["folders"], files=files, links=layout["links"], watched=watched)
