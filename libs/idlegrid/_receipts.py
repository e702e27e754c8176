"""What this machine remembers of an application with a shared folder or mounts, from the submit until it is deleted."""

import hashlib
import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from idlegrid_local.files import decode, write_private
from idlegrid_local.home import default_home
from idlegrid_model.errors import FormatError
from idlegrid_model.formats import Format
from idlegrid_model.mounts import Offer
from idlegrid_model.nodes import Node
from idlegrid_model.views import ApplicationStatus

log = logging.getLogger("idlegrid")

_FORMAT = Format("the receipt", current=1, oldest=1)
_MOUNTS = ".mounts"


class Receipt(msgspec.Struct, kw_only=True):
    """Paths are folder paths, and what they are mapped to are hashes."""

    format: int = _FORMAT.current
    submitted: datetime | None = None
    """A grid that was set up afresh gives out the same ids again."""

    root: str
    places: list[str] = []
    """Outside the root: where files may be written."""

    nodes: dict[str, Node] = {}
    """By step. Their descriptions are read again at a retry."""

    settled: dict[str, str] = {}
    """The files that the steps were read from, which are not."""

    has_everything: bool = False
    """The whole folder was sent, but for its hidden files."""

    sent: dict[str, str] = {}
    """The user's files, each as it last was both here and in the grid."""

    fetched: dict[str, str] = {}
    replaced: dict[str, int] = {}
    """The files that a retry sent, each with the first delivery that can come after it."""

    event_logs: set[str] = set()


class _Offered(msgspec.Struct, kw_only=True):
    format: int = _FORMAT.current
    submitted: datetime
    offers: tuple[Offer, ...]


def save_offers(url: str, application: ApplicationStatus, offers: tuple[Offer, ...]) -> None:
    offered = _Offered(submitted=application.submitted, offers=offers)
    try:
        write_private(_file(url, application.id, _MOUNTS), msgspec.json.encode(offered))
    except OSError as error:
        log.warning(
            "cannot note the mounts of application %s in %s (%s), so `attach` cannot serve them",
            *(application.id, default_home(), error.strerror),
        )


def find_offers(url: str, application: ApplicationStatus) -> tuple[Offer, ...]:
    """All that this machine serves for it. The grid never names a folder."""
    path = _file(url, application.id, _MOUNTS)
    try:
        offered = decode(path.read_bytes(), _Offered, _FORMAT)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except (OSError, msgspec.DecodeError, FormatError) as error:
        log.warning("cannot read %s (%s), so the application's mounts are not served", path, error)
        return ()
    return offered.offers if _is_of(application, offered.submitted) else ()


def save_receipt(url: str, application: ApplicationStatus, receipt: Receipt) -> None:
    receipt.submitted = application.submitted
    try:
        write_private(_file(url, application.id), msgspec.json.encode(receipt))
    except OSError as error:
        log.warning(
            "cannot note the folder of application %s in %s (%s), so fetch its files from that folder",
            *(application.id, default_home(), error.strerror),
        )


def find_receipt(url: str, application: ApplicationStatus) -> Receipt | None:
    path = _file(url, application.id)
    try:
        receipt = decode(path.read_bytes(), Receipt, _FORMAT)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError, FormatError) as error:
        log.warning("cannot read %s (%s), so the current folder is taken for the submit folder", path, error)
        return None
    return receipt if _is_of(application, receipt.submitted) else None


def remove_receipt(url: str, application: int | str) -> None:
    for kind in ("", _MOUNTS):
        with suppress(OSError):
            _file(url, application, kind).unlink()


def has_receipt(url: str, application: int | str) -> bool:
    return _file(url, application).is_file()


def _is_of(application: ApplicationStatus, submitted: datetime | None) -> bool:
    """The grid stores times less finely than it first tells them."""
    return submitted is not None and abs((submitted - application.submitted).total_seconds()) < 1


def _file(url: str, application: int | str, kind: str = "") -> Path:
    grid = hashlib.sha256(url.encode()).hexdigest()[:16]
    return default_home() / "receipts" / grid / f"{int(application)}{kind}.json"
