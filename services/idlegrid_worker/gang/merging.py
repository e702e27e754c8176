"""Makes one result of what the members left."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from idlegrid_model import words
from idlegrid_model.files import File
from idlegrid_model.gangs import set_aside
from idlegrid_model.paths import RESULT_FILE, parents
from idlegrid_model.protocol import Ended


def merge_outputs(by_first_rank: Mapping[int, Sequence[File]]) -> tuple[list[File], list[str]]:
    """The files, and a note if any had to be given another path."""
    files: dict[str, File] = {}
    folders: set[str] = set()
    moved = []
    for rank in sorted(by_first_rank):
        for file in by_first_rank[rank]:
            path = file.path
            while taken := _taken(path, file, files, folders):
                path = set_aside(taken, rank) + path.removeprefix(taken)
            if path != file.path:
                moved.append(path)
            files.setdefault(path, replace(file, path=path))
            folders.update(parents(path))
    notes = [f"workers wrote different outputs at one path; see {words.listing(map(repr, moved))}"] if moved else []
    return [files[path] for path in sorted(files)], notes


def _taken(path: str, file: File, files: Mapping[str, File], folders: set[str]) -> str | None:
    """The part of the path at which there is something else."""
    if path in folders or (path in files and files[path].sha256 != file.sha256):
        return path
    return next((folder for folder in parents(path) if folder in files), None)


def merge_ends(ends: Sequence[Ended]) -> Ended:
    """The leader's comes first. Outcome, streams and outputs are left to the caller."""
    results = [each.result for each in ends if each.result is not None]
    notes = [note for each in ends for note in each.notes]
    if any(result != results[0] for result in results):
        notes.append(f"workers wrote different {RESULT_FILE} files, and the lowest rank's was kept")
    return Ended(
        job=ends[0].job,
        attempt=ends[0].attempt,
        ago=0.0,
        seconds=max(each.seconds for each in ends),
        cpu_seconds=round(sum(each.cpu_seconds for each in ends), 6),
        peak_memory=sum(each.peak_memory for each in ends),
        peak_disk=sum(each.peak_disk for each in ends),
        resumed_from=ends[0].resumed_from,
        notes=list(dict.fromkeys(notes)),
        removed=sorted({path for each in ends for path in each.removed}),
        result=results[0] if results else None,
    )
