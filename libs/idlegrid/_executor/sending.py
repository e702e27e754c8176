"""Submits one wave as an application: a sweep with a job for each batch."""

import base64
import logging
import pickle
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from idlegrid._executor.batching import Wave
from idlegrid._executor.calls import Call
from idlegrid._executor.options import CALLS_PLACEHOLDER, Options, with_keywords
from idlegrid._executor.packing import Packed, Packer
from idlegrid._executor.remote import CALLS, FOLDER, IN_FILE, SOURCES, Pickled
from idlegrid._executor.runtime import PYTHON_VERSION, RUNTIME, runtime_archive
from idlegrid._executor.sources import own_search_path, sources_archive
from idlegrid._files.transfers import upload
from idlegrid._network.connection import Connection
from idlegrid._submission import Submission
from idlegrid._submission.posting import as_sent, post
from idlegrid_model.errors import InvalidError, NotFoundError
from idlegrid_model.files import File
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.pythons import PYTHON_VERSIONS
from idlegrid_model.spec import MAIN_STEP
from idlegrid_model.terminals import printable
from idlegrid_model.views import Submitted

log = logging.getLogger("idlegrid")

_MOST_INLINE, _MOST_INLINE_IN_WAVE = 6 * KIB, 128 * KIB
_MOST_IN_BATCH, _MOST_IN_WAVE = 16 * MIB, 512 * MIB
_TRUSTED_SECONDS = 60.0
_SHARE_OF_TIMEOUT = 0.25
_PYTHON_ADVICE = (
    f" The calls need Python {PYTHON_VERSION}, which runs here. For workers that lack it, make an environment with"
    " grid.add_module(NAME, environment='requirements.txt'), and use grid.executor(module=NAME)."
)


class Sent(NamedTuple):
    application: Submitted | None
    batches: list[list[Call]]
    left_over: list[Call]
    """Their batches were full."""


class _Job(NamedTuple):
    calls: list[Call]
    inline: str
    files: list[File]


class Sender:
    def __init__(self, connection: Connection, options: Options) -> None:
        self._connection = connection
        self._options = options
        self._stored: dict[str, float] = {}
        """When each file of late was last known to be in the warehouse."""

        self._warned: set[str] = set()

    def send(self, wave: Wave, before_posting: Callable[[], None]) -> Sent:
        """A call that cannot be pickled fails here, and is in neither list."""
        folder = tempfile.mkdtemp(prefix="idlegrid-")
        try:
            packer, left_over = Packer(Path(folder)), list[Call]()
            jobs = [job for batch in wave.batches if (job := self._pack(batch, wave, packer, left_over)).calls]
            if not jobs:
                return Sent(None, [], left_over)
            submitted = self._submit(as_sent(self._connection, self._submission(jobs, packer)), jobs, before_posting)
            return Sent(submitted, [job.calls for job in jobs], left_over)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _pack(self, batch: list[Call], wave: Wave, packer: Packer, left_over: list[Call]) -> _Job:
        packed: dict[Call, Packed] = {}
        full_at = 0
        for at, call in enumerate(batch):
            if packed and packer.bytes_packed > full_at and not wave.chunked:
                left_over += batch[at:]
                break
            if call.done:
                continue
            try:
                packed[call] = packer.pack(call)
            except pickle.PicklingError as error:
                call.fail(error)
            # What the first call brings may well serve them all.
            if len(packed) == 1:
                full_at = packer.bytes_packed + min(_MOST_IN_BATCH, _MOST_IN_WAVE // len(wave.batches))
        files = list(dict.fromkeys(file for each in packed.values() for file in each.files()))
        data = describe_batch(packed.values(), wave.budget, self._options)
        # In the workflow it costs no upload and no download, but is not encrypted.
        if (
            len(data) <= min(_MOST_INLINE, _MOST_INLINE_IN_WAVE // len(wave.batches))
            and not self._options.base.encrypts
        ):
            return _Job(list(packed), base64.b64encode(data).decode(), files)
        return _Job(list(packed), IN_FILE, [packer.keep(CALLS, data), *files])

    def _submission(self, jobs: list[_Job], packer: Packer) -> Submission:
        base, step, name = self._options.base, self._options.step, _plain_name(jobs[0].calls[0].name)
        shared = [packer.keep(RUNTIME, runtime_archive())]
        if sources := sources_archive(packer.modules):
            shared.append(packer.keep(SOURCES, sources))
        own = {f"{FOLDER}/{index}": job.files for index, job in enumerate(jobs)}
        step = replace(
            step,
            # The grid learns how long each command takes, and each function is better learnt by itself.
            run=[*(step.run or ()), name],
            inputs=[*step.inputs, *shared],
            param={CALLS_PLACEHOLDER: [job.inline for job in jobs]},
            job_inputs={f"{FOLDER}/{{index}}": own} if any(own.values()) else {},
        )
        workflow = replace(base.workflow, name=self._options.name or f"{name}()", steps={MAIN_STEP: step})
        every = base.contents | packer.contents
        contents = {file.sha256: every[file.sha256] for file in workflow.files()}
        return base._replace(workflow=workflow, body=msgspec.json.encode(workflow), contents=contents)

    def _submit(self, submission: Submission, jobs: list[_Job], before_posting: Callable[[], None]) -> Submitted | None:
        now = time.monotonic()
        self._stored = {sha256: at for sha256, at in self._stored.items() if now - at < _TRUSTED_SECONDS}
        trusted = self._stored.keys() & submission.contents.keys()
        self._upload(submission, submission.contents.keys() - trusted)
        before_posting()
        if all(call.done for job in jobs for call in job.calls):
            return None
        try:
            submitted = post(self._connection, submission)
        except (InvalidError, NotFoundError):
            if not trusted:
                raise
            # One may have been collected all the same.
            self._upload(submission, trusted)
            submitted = post(self._connection, submission)
        self._stored |= dict.fromkeys(submission.contents, now)
        self._relay_warnings(submitted)
        return submitted

    def _upload(self, submission: Submission, hashes: set[str]) -> None:
        contents = {sha256: submission.contents[sha256] for sha256 in hashes}
        # Python may start no thread once it is exiting, and a single file needs none.
        for part in [contents] if threading.main_thread().is_alive() else [dict([each]) for each in contents.items()]:
            upload(self._connection, part)

    def _relay_warnings(self, submitted: Submitted) -> None:
        for warning in submitted.warnings:
            self._connection.explained.add(submitted.id)
            if (gist := warning.partition("`idlegrid why")[0]) not in self._warned:
                self._warned.add(gist)
                log.warning(
                    "%s%s", with_keywords(printable(warning)), f".{_PYTHON_ADVICE}" * (PYTHON_VERSIONS in warning)
                )


def describe_batch(packed: Iterable[Packed], budget: float | None, options: Options) -> bytes:
    """As `remote` reads it."""
    functions: dict[Pickled, int] = {}
    classes: dict[str, Pickled] = {}
    calls = []
    for function, arguments in packed:
        calls.append((functions.setdefault(function.pickled, len(functions)), arguments.pickled))
        classes.update((name, definition.pickled) for name, definition in function.classes + arguments.classes)
    if budget is not None and (timeout := options.step.timeout_seconds):
        budget = min(budget, _SHARE_OF_TIMEOUT * timeout)
    batch = {
        "functions": list(functions),
        "classes": classes,
        "calls": calls,
        "budget": budget,
        "repeatable": options.repeatable,
        "machine": options.machine,
        "path": own_search_path() if options.machine else [],
    }
    return pickle.dumps(batch)


def _plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "", name)[:60] or "call"
