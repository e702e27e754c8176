"""What an ended job left: its files to their places, whole or not at all, and its streams to this process's."""

import mmap
import os
import re
import secrets
import shutil
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TextIO

from idlegrid import InvalidError, Job
from idlegrid._display.text import printable
from idlegrid._snakemake.errands import Ending, Errand, Timing
from idlegrid._snakemake.places import in_job
from idlegrid._snakemake.wrapper import EMPTY_MARK, TIMINGS, log_heading
from idlegrid_model.paths import parents
from idlegrid_model.spec import MAIN_STEP
from idlegrid_model.states import JobState

_STDERR_BYTES = 4096
_PIECE_BYTES = 1 << 20
_TIMING = re.compile(r"^(\d{1,9})" + r" (\d+(?:\.\d+)?)" * 3 + "$", re.MULTILINE)
_MISSING_FILE = re.compile(rb"no such file|FileNotFoundError|(?:cannot|can't|could not|failed to) open", re.IGNORECASE)
_MISSING_FILE_HINT = (
    "If it lacks a file of yours: a job is sent only what it names, so add that to `input:` or idlegrid_inputs"
)


class Returner:
    def __init__(self, folder: str, scratch: Path) -> None:
        self._folder = folder
        self._scratch = scratch
        self._printing = threading.Lock()
        self.placing = threading.Lock()
        """Whoever holds it knows that no job has only some of its outputs in place."""

    def bring_back(self, errand: Errand, job: Job) -> Ending:
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            staging = Path(name)
            if job.state is JobState.SUCCEEDED:
                return self._succeeded(errand, job, staging)
            return Ending(job.id, describe_failure(job, self._salvage_logs(errand, job, staging)))

    def _succeeded(self, errand: Errand, job: Job, staging: Path) -> Ending:
        for path in job.fetch(staging):
            if path.name == EMPTY_MARK:
                path.unlink()
        products = {in_job(path, self._folder): path for path in errand.products()}
        outermost = {place: path for place, path in products.items() if products.keys().isdisjoint(parents(place))}
        folders = {path for task in errand.tasks() for path in task.folders}
        self._place({staging / place: path for place, path in outermost.items()}, folders)
        self._print(job.logs("stdout"), sys.stdout)
        self._print(job.logs("stderr"), sys.stderr)
        # Where a sweep keeps an output whose name is the same for all its jobs.
        measured = staging / MAIN_STEP / str(job.index) / TIMINGS
        text = measured.read_text(errors="replace") if errand.is_timed() else ""
        timings = read_timings(text, {number for number, task in enumerate(errand.tasks()) if task.timed})
        return Ending(job.id, None, timings, job.attempts[-1].peak_memory)

    def _salvage_logs(self, errand: Errand, job: Job, staging: Path) -> list[bytes]:
        """Returns the end of each."""
        with (staging / "stdout").open("w+b") as file:
            file.writelines(job.logs("stdout"))
            file.flush()
            if not file.tell():
                return []
            with mmap.mmap(file.fileno(), 0) as stdout:
                own, spans = split_logs(stdout, errand.logs())
                self._print(_pieces(stdout, own), sys.stdout)
                logs = {staging / str(number): log for number, log in enumerate(spans)}
                for staged, log in logs.items():
                    with staged.open("wb") as written:
                        written.writelines(_pieces(stdout, spans[log]))
                ends = [stdout[max(span.start, span.stop - _STDERR_BYTES) : span.stop] for span in spans.values()]
        self._place(logs)
        return ends

    def _place(self, staged: Mapping[Path, str], folders: Collection[str] = ()) -> None:
        """First beside each target, which may be on another file system, so that only renaming is left."""
        drafts: dict[Path, Path] = {}
        with self.placing:
            for source, path in staged.items():
                _check_replaceable(Path(self._folder, path), source, is_declared_folder=path in folders)
            try:
                for source, path in staged.items():
                    target = Path(self._folder, path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    drafts[target] = target.with_name(f".idlegrid-{secrets.token_hex(8)}.part")
                    shutil.move(source, drafts[target])
                for target, draft in drafts.items():
                    if draft.is_dir():
                        _remove(target)
                    os.replace(draft, target)
            finally:
                for draft in drafts.values():
                    _remove(draft)

    def _print(self, chunks: Iterable[bytes], stream: TextIO) -> None:
        with self._printing:
            for chunk in chunks:
                if hasattr(stream, "buffer"):
                    stream.buffer.write(chunk)
                else:
                    stream.write(chunk.decode(errors="replace"))
                stream.flush()


def _check_replaceable(target: Path, source: Path, *, is_declared_folder: bool) -> None:
    if target.is_symlink() or target.is_file() or not target.exists():
        return
    if not target.is_dir():
        raise InvalidError(f"{str(target)!r} is neither a file nor a folder here, so it is left as it is")
    if not source.is_dir():
        raise InvalidError(f"the job made a file, but {str(target)!r} is a folder here, which is left as it is")
    if not is_declared_folder and any(target.iterdir()):
        raise InvalidError(f"the folder {str(target)!r} has files, and only an output in `directory()` may replace it")


def split_logs(stdout: bytes | mmap.mmap, logs: list[str]) -> tuple[range, dict[str, range]]:
    """Where the rule's own output is, and where each log. A job that was killed outright has printed none."""
    end, spans = len(stdout), {}
    for log in reversed(logs):
        heading = log_heading(log).encode()
        if (at := stdout.rfind(heading, 0, end)) >= 0:
            spans[log], end = range(at + len(heading), end), at
    return range(end), spans


def read_timings(text: str, tasks: Collection[int]) -> dict[int, list[Timing]]:
    """Bash may write warnings among them, and writes numbers as the worker's locale has them."""
    timings = defaultdict(list)
    for task, seconds, user, system in _TIMING.findall(text.replace(",", ".")):
        if int(task) in tasks:
            timings[int(task)].append(Timing(float(seconds), float(user) + float(system)))
    return dict(timings)


def describe_failure(job: Job, ends_of_logs: list[bytes]) -> str:
    where = f" on {printable(job.attempts[-1].worker)}" if job.attempts else ""
    ended = "failed" if job.state is JobState.FAILED else f"was {job.state}"
    lines = [f"Job {job.id} {ended}{where}: {job.reason or job.state}: {printable(job.message or 'no reason given')}"]
    tail, size = b"", 0
    for chunk in job.logs("stderr"):
        tail, size = (tail + chunk)[-_STDERR_BYTES:], size + len(chunk)
    if tail.strip():
        lines.append("Its stderr:" if size == len(tail) else f"The end of `idlegrid logs --stderr {job.id}`:")
        lines += [f"    {printable(line.expandtabs())}" for line in tail.decode(errors="replace").splitlines()]
    if any(map(_MISSING_FILE.search, [tail, *ends_of_logs])):
        lines.append(_MISSING_FILE_HINT)
    return "\n".join(lines)


def _pieces(content: mmap.mmap, span: range) -> Iterable[bytes]:
    return (content[at : min(at + _PIECE_BYTES, span.stop)] for at in span[::_PIECE_BYTES])


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
