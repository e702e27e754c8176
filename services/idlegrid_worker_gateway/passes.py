"""Gives passes with assignments, and signs URLs only against them. Any gateway honours any other's, with no state."""

import hashlib
import hmac
from contextlib import suppress
from typing import get_args

from idlegrid_model.errors import UnavailableError
from idlegrid_model.passes import PASS_BYTES, subject, subjects_of
from idlegrid_model.protocol import Assignment, Purpose, SignUrls, Urls
from idlegrid_runtime.warehouses import Warehouses
from idlegrid_security.master_key import MasterKey


class Passes:
    """Of one worker."""

    def __init__(self, master_key: MasterKey, worker: str) -> None:
        self._key = master_key.derive("passes", worker)

    def add_to(self, assignment: Assignment) -> None:
        assignment.passes = b"".join(map(self._pass_for, subjects_of(assignment)))

    def sign(self, asked: SignUrls, warehouses: Warehouses) -> Urls:
        urls = Urls(request=asked.request)
        with suppress(UnavailableError):
            for purpose in get_args(Purpose):
                for name in getattr(asked, purpose):
                    needed = subject(asked.owner, purpose, name)
                    if hmac.compare_digest(asked.passes.get(needed, b""), self._pass_for(needed)):
                        urls.add(purpose, name, _addresses(warehouses, asked.owner, purpose, name))
                    else:
                        urls.refused.setdefault(purpose, []).append(name)
        return urls

    def _pass_for(self, subject: str) -> bytes:
        return hashlib.blake2s(subject.encode(), key=self._key, digest_size=PASS_BYTES).digest()


def _addresses(warehouses: Warehouses, owner: str, purpose: Purpose, name: str) -> list[str]:
    if purpose == "downloads":
        return warehouses.addresses("read", "files", name)
    if purpose == "mounts":
        return warehouses.addresses("read", "mounts", name, owner)
    return warehouses.addresses("write", "logs" if purpose == "logs" else "files", name, owner)
