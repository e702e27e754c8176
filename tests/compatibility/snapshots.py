"""The facts that have been promised: a folder for each release, and `next` for those added since the last."""

import shutil
from pathlib import Path

from tests.compatibility.facts import broken

PROMISED = Path(__file__).with_name("promised")
_NEXT = "next"


class SnapshotError(Exception):
    pass


def breaks(present, root=PROMISED):
    return [
        f"{folder.name}/{topic}.txt: {line}\n    now: {'; '.join(now) or 'gone'}"
        for folder in _folders(root)
        for topic, promised in _read(folder).items()
        for line, now in broken(promised, present.get(topic, set())).items()
    ]


def unrecorded(present, root=PROMISED):
    recorded = [_read(folder) for folder in _folders(root)]
    new = {topic: facts.difference(*(each.get(topic, ()) for each in recorded)) for topic, facts in present.items()}
    return {topic: facts for topic, facts in new.items() if facts}


def record_additions(present, root=PROMISED):
    """Only ever adds lines, and to no release's folder."""
    _refuse(breaks(present, root))
    new, before = unrecorded(present, root), _read(root / _NEXT)
    _write(root / _NEXT, {topic: facts | before.get(topic, set()) for topic, facts in new.items()})
    return new


def write_release(present, version, root=PROMISED, *, replace=False):
    """It must keep the promises of the releases before it. `replace` is for one that has not been published."""
    if (root / version).exists() and not replace:
        raise SnapshotError(f"{version} has its snapshot. Raise the version, or if it is unpublished, add --replace")
    _refuse([line for line in breaks(present, root) if not line.startswith((f"{version}/", f"{_NEXT}/"))])
    for name in (version, _NEXT):
        shutil.rmtree(root / name, ignore_errors=True)
    _write(root / version, present)


def _refuse(found):
    if found:
        raise SnapshotError("\n".join(["nothing is recorded, since these promises are broken:", *found]))


def _folders(root):
    return sorted(root.glob("*/"))


def _read(folder):
    return {path.stem: set(path.read_text().splitlines()) for path in folder.glob("*.txt")}


def _write(folder, topics):
    for topic, facts in topics.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{topic}.txt").write_text("".join(f"{line}\n" for line in sorted(facts)))
