"""Checks signed jobs before anything of theirs is fetched. It is loaded for the first one."""

import asyncio
import os
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from idlegrid_model.attestations import Common
from idlegrid_model.checks import Feature, check_can_be, check_workflow
from idlegrid_model.conformity import SignedStep
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.protocol import Assignment, Seal
from idlegrid_model.signatures import Document, SignatureError, Signed
from idlegrid_model.spec import ITERATION
from idlegrid_model.states import Reason
from idlegrid_security.certificates import open_signed, read_certificates
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.jobs import Job
from idlegrid_worker.tasks import in_thread

log = structlog.get_logger()

_BYTES_KEPT = 2 * MAX_REQUEST_BYTES
_DOCUMENTS_KEPT = 1000


class _Opened(NamedTuple):
    document: Document
    steps: dict[tuple[str, ...], SignedStep]


class SignatureCheck:
    def __init__(self, transfers: Transfers, spools: str, authorities: str | None) -> None:
        """With `authorities`, as PEM, only the jobs that they stand behind may run."""
        self._transfers = transfers
        self._spools = spools
        self._trusted = None if authorities is None else read_certificates(authorities.encode())
        self._opening: OrderedDict[tuple[File, bytes, str, bool], asyncio.Future[_Opened]] = OrderedDict()

    async def check(self, assignment: Assignment, jobs: list[Job]) -> None:
        """Notes in each job what it is given. Raises JobError."""
        try:
            if (seal := assignment.seal) is None:
                raise SignatureError("it is not signed, and this worker's policy takes only signed jobs")
            await in_thread(_check, await self._open(assignment, seal), seal, assignment, jobs)
        except InvalidError as error:
            raise JobError(Reason.BAD_SIGNATURE, f"the worker refused it: {error}") from None
        except OSError as error:
            raise machine_fault(error) from None
        except JobError:
            raise
        except Exception:
            # A stranger may have written the document, who must not be able to stop the worker with it.
            log.exception("a signed document could not be checked")
            raise JobError(Reason.BAD_SIGNATURE, "the worker refused it: its signature cannot be checked") from None

    async def _open(self, assignment: Assignment, seal: Seal) -> _Opened:
        is_foreign = assignment.origin is not None
        key = seal.document, seal.signature, seal.certificates, is_foreign
        known = self._opening.pop(key, None)
        if known is None or (known.done() and known.exception()):
            known = asyncio.ensure_future(self._fetch(assignment.owner, seal, is_foreign))
        self._opening[key] = known
        while len(self._opening) > _DOCUMENTS_KEPT or sum(file.size for file, *_ in self._opening) > _BYTES_KEPT:
            self._opening.popitem(last=False)
        return await known

    async def _fetch(self, owner: str, seal: Seal, is_foreign: bool) -> _Opened:
        if seal.document.size > MAX_REQUEST_BYTES:
            raise SignatureError("its signed document is larger than any can be")
        path = Path(self._spools, f"signed-{os.urandom(6).hex()}")
        try:
            await self._transfers.download(owner, seal.document, str(path))
            return await in_thread(self._read, path, seal, is_foreign)
        finally:
            with suppress(OSError):
                path.unlink()

    def _read(self, path: Path, seal: Seal, is_foreign: bool) -> _Opened:
        document, _ = open_signed(Signed(path.read_bytes(), seal.signature, seal.certificates), self._trusted)
        if is_foreign:
            # No coordinator here has read it.
            check_workflow(document.workflow)
            check_can_be(Feature.SIGN, document.workflow)
        return _Opened(document, {})


def _check(opened: _Opened, seal: Seal, assignment: Assignment, jobs: list[Job]) -> None:
    if (path := tuple(seal.step)) not in opened.steps:
        opened.steps[path] = SignedStep(opened.document, path)
    (step := opened.steps[path]).check(assignment)
    iteration = assignment.template.values.get(ITERATION) if assignment.template.repetition else None
    shared = [*assignment.inputs, *assignment.unpack]
    application = (assignment.origin or assignment).application
    common = Common.of(seal.document.sha256, step.files, application, seal.step, iteration, shared)
    for job in jobs:
        task = job.task
        number, attempt = task.origin or (task.job, task.attempt)
        job.given = common.given(number, attempt, task.index, task.params, task.inputs)
