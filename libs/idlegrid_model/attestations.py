"""What a worker signs of a job: all that it was given, and all that it left. `verify` works out the same again."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from msgspec import json

from idlegrid_model.files import File
from idlegrid_model.views import Result


class Common(NamedTuple):
    """What the jobs of one step were given alike."""

    digest: str
    known: Set[File]
    signed: Set[File]

    @classmethod
    def of(
        cls,
        document: str,
        signed: Set[File],
        application: int,
        step: Sequence[str],
        iteration: str | None,
        files: Iterable[File],
    ) -> "Common":
        """`document` is its hash, which stands for the files that were `signed` for the step."""
        handed_on = set(files) - signed
        return cls(_digest([document, application, step, iteration, _listed(handed_on)]), handed_on, signed)

    def given(self, job: int, attempt: int, index: int, params: Mapping[str, str], files: Iterable[File]) -> str:
        own = {file for file in files if file not in self.known and file not in self.signed}
        return _digest([self.digest, job, attempt, index, params, _listed(own)])


def result_statement(given: str, result: Result) -> bytes:
    streams = [stream and (stream.size, stream.sha256, stream.data) for stream in (result.stdout, result.stderr)]
    return json.encode([given, result.outcome, _listed(result.outputs), streams, result.result], order="sorted")


def _listed(files: Iterable[File]) -> list[tuple[str, str, int, bool]]:
    return sorted((file.path, file.sha256, file.size, file.executable) for file in files)


def _digest(value: object) -> str:
    return hashlib.sha256(json.encode(value, order="sorted")).hexdigest()
