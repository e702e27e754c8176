"""The folders that steps mount: where each is on this machine, and where it appears in a job's folder."""

import secrets
from pathlib import PurePath

from idlegrid_model import readers
from idlegrid_model.errors import InvalidError
from idlegrid_model.mounts import WHOLE_FOLDER, Mount, Offer
from idlegrid_model.paths import clean_path
from idlegrid_workflows.folders import Folder

_SUFFIXES = {"rw": True, "ro": False}


class Offers:
    """Of one application. Steps that mount one folder in the same way share an offer."""

    def __init__(self) -> None:
        self._offers: dict[tuple[str, bool], Offer] = {}

    def all(self) -> tuple[Offer, ...]:
        return tuple(self._offers.values())

    def mount(self, typed: str, folder: Folder) -> Mount:
        """From DIR, DIR:ro or DIR:rw."""
        if not folder.disk.can_be_mounted:
            raise InvalidError("a mounted folder is served from your own machine, so submit it with `idlegrid submit`")
        text, _, suffix = typed.rpartition(":")
        if not text or suffix not in _SUFFIXES:
            text, suffix = typed, "ro"
        root = folder.disk.resolved(_checked_folder(text, folder))
        path = folder.job_path(text)
        if not path and root != folder.disk.resolved(folder.base):
            raise InvalidError(f"{text!r} has no name to go by in the job's folder; mount a folder within it")
        key, path = (str(root), _SUFFIXES[suffix]), clean_path(path) if path else WHOLE_FOLDER
        offer = self._offers.setdefault(key, Offer(secrets.token_hex(16), *key, path))
        return Mount(path, offer.id, offer.writable)


def _checked_folder(text: str, folder: Folder) -> PurePath:
    if not folder.has(text):
        error = folder.missing(text)
        if ":" in text[2:]:
            raise InvalidError(f"only :rw or :ro may follow a folder, and {error}")
        raise error
    if not folder.disk.is_folder(local := folder.locate(text)):
        raise InvalidError(f"{text!r} is not a folder; mount the one that holds it, or make it an input")
    readers.text(folder.disk.resolved(local))
    return local
