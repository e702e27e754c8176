"""From what was written to a draft."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Protocol
from zoneinfo import ZoneInfo

import msgspec

from idlegrid_api.drafts.listed_disk import ListedDisk, UnreadError
from idlegrid_api.drafts.summary import summarize
from idlegrid_condor.recognition import kind_of
from idlegrid_model.drafts import Draft, Written
from idlegrid_model.errors import ConflictError, InvalidError, naming
from idlegrid_model.files import File
from idlegrid_model.hours import check_time_zone
from idlegrid_model.limits import MAX_DRAFT_BYTES
from idlegrid_model.moments import TYPED_IN
from idlegrid_model.parameters import Parameter
from idlegrid_model.paths import clean_path
from idlegrid_model.platforms import parse_platform
from idlegrid_model.spec import Workflow
from idlegrid_model.units import format_size
from idlegrid_workflows.drafting import (
    Drafted,
    complete,
    declared,
    draft_command,
    draft_workflow,
    encode,
    uses_shared_folder,
)
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles

log = logging.getLogger("idlegrid")

_TYPED_FILE = "workflow.yaml"
_MOST_WARNINGS = 100
_LONGEST_MESSAGE = 4000
_USE_THE_CLI = "submit it with `idlegrid submit`"


class Api(Protocol):
    """Either raises InvalidError if the grid refuses."""

    def fetch(self, file: File) -> bytes | None:
        """None if the caller has not uploaded it."""

    def check_modules(self, references: list[str]) -> None: ...


def encoded(draft: Draft) -> bytes:
    if len(answer := msgspec.json.encode(draft)) <= MAX_DRAFT_BYTES:
        return answer
    error = f"the limit on a workflow once it is read is {format_size(MAX_DRAFT_BYTES)}; {_USE_THE_CLI}"
    return msgspec.json.encode(Draft(error=error))


def read(written: Written, api: Api) -> Draft:
    draft = Draft()
    with _warning_into(draft.warnings):
        try:
            workflow = _workflow(written, _disk(written, api), draft)
            if references := sorted({step.module for _, step in workflow.walk() if step.module is not None}):
                api.check_modules(references)
            summarize(draft, workflow)
            draft.workflow = workflow
        except (InvalidError, ConflictError) as error:
            draft.error = _sendable(str(error))
        except UnreadError as error:
            draft.unread = error.file
    return draft


def _workflow(written: Written, disk: ListedDisk, draft: Draft) -> Workflow:
    with naming("platform: "):
        platform = None if written.platform is None else parse_platform(written.platform)
    with naming("time_zone: "):
        TYPED_IN.set(ZoneInfo(check_time_zone(written.time_zone)))
    if written.command is None:
        drafted = _draft_file(written, disk, draft)
    else:
        draft.parameters = {}
        drafted = draft_command(written.command, Origin(), disk)
    shared = drafted.draft.shared
    if shared.signs or shared.encrypts:
        done = "signed" if shared.signs else "encrypted"
        raise InvalidError(f"a workflow is {done} on your own machine, so {_USE_THE_CLI}")
    if uses_shared_folder(Workflow(steps=drafted.draft.steps())):
        raise InvalidError(f"steps with transfer or node work in a folder of your own machine, so {_USE_THE_CLI}")
    _, workflow, _ = complete(drafted, platform)
    encode(workflow)
    return workflow


def _draft_file(written: Written, disk: ListedDisk, draft: Draft) -> Drafted:
    with naming("file: "):
        path = PurePosixPath(clean_path(_TYPED_FILE if written.file is None else written.file))
    if written.text is not None:
        disk.typed[str(path)] = written.text.encode()
    if (written.text is not None or disk.is_file(path)) and kind_of(disk.read(path)):
        raise InvalidError(
            f"{path} is an HTCondor file, whose jobs work in a folder of your own machine; {_USE_THE_CLI}"
        )
    draft.description, draft.parameters = declared(path, disk)
    arguments = {name: _argument(disk, name, given, draft.parameters.get(name)) for name, given in written.set.items()}
    return draft_workflow(path, written.options | {"set": arguments}, Origin(), ArgumentFiles(disk))


def _disk(written: Written, api: Api) -> ListedDisk:
    disk = ListedDisk(written.contents, api.fetch)
    with naming("files: "):
        disk.add(written.files)
    return disk


def _argument(disk: ListedDisk, name: str, given: str | bool | list[File], parameter: Parameter | None) -> object:
    """A list of files becomes a folder of its own, apart from the workflow's."""
    if not isinstance(given, list):
        return given
    if parameter is None or not given:
        return []
    with naming(f"set: {name}: "):
        if not parameter.takes_files:
            raise InvalidError("it takes a value, not a file")
        disk.add(given, folder := f"/set/{name}")
    return folder


@contextmanager
def _warning_into(warnings: list[str]) -> Iterator[None]:
    def keep(record: logging.LogRecord) -> bool:
        if len(warnings) < _MOST_WARNINGS and (message := _sendable(record.getMessage())) not in warnings:
            warnings.append(message)
        return False

    log.addFilter(keep)
    try:
        yield
    finally:
        log.removeFilter(keep)


def _sendable(message: str) -> str:
    return message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
