"""How many mounts a step may have, and where in its folder."""

from collections.abc import Iterable

from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.mounts import MAX_MOUNTS, WHOLE_FOLDER, Mount, covering
from idlegrid_model.paths import clean_path, parents
from idlegrid_model.spec import Step


def check_mount_count(steps: Iterable[Step]) -> None:
    if len({mount.id for step in steps for mount in step.mount}) > MAX_MOUNTS:
        raise TooLargeError(f"the limit on mounts per application is {MAX_MOUNTS}; mount a folder that holds them")


def check_mounts(step: Step) -> None:
    if len(step.mount) > MAX_MOUNTS:
        raise TooLargeError(f"the limit on mounts is {MAX_MOUNTS}; mount a folder that holds them")
    for at, mount in enumerate(step.mount):
        _check_place(mount, [*step.mount[:at], *step.mount[at + 1 :]])
        _check_inputs(mount, step)
        _check_kept(mount, step)


def _check_place(mount: Mount, others: list[Mount]) -> None:
    if mount.path != WHOLE_FOLDER and clean_path(mount.path) != mount.path:
        raise InvalidError(f"write the mount's path as {clean_path(mount.path)!r}")
    if other := covering(others, mount.path):
        raise InvalidError(f"the mount {mount.path!r} would lie in the mount {other.path!r}; keep one of them")


def _check_inputs(mount: Mount, step: Step) -> None:
    above = set(parents(mount.path))
    for file in step.files():
        if file.path in above or (mount.covers(file.path) and (mount.path == WHOLE_FOLDER or file not in step.unpack)):
            raise InvalidError(
                f"the input {file.path!r} and the mount {mount.path!r} would hide each other;"
                " what is in a mounted folder need not be sent"
            )


def _check_kept(mount: Mount, step: Step) -> None:
    for path in map(clean_path, step.outputs):
        if mount.covers(path):
            advice = "what the job writes there is on your machine already" if mount.writable else "that is read-only"
            raise InvalidError(f"the output {path!r} would lie in the mount {mount.path!r}, and {advice}")
    for path in map(clean_path, step.checkpoint_paths):
        if mount.covers(path) or path in parents(mount.path):
            raise InvalidError(f"the checkpoint {path!r} must lie apart from the mount {mount.path!r}")
