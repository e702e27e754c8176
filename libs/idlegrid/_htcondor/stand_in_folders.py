"""The submit folder as it is not yet, for reading a DAG's nodes ahead of their time."""

import re
from collections.abc import Mapping

from idlegrid._htcondor.places import ANY_ITEM
from idlegrid_condor.folders import FolderView

_QUEUE_FROM_FILES = re.compile(r"(?im)^([ \t]*queue\b[^=(\n]*?)\b(?:matching|from)\b[^(\n]*(?:\$\w*\([^\n]*)?$")


class WithItems(FolderView):
    """As if each `queue` that looks for files had found one item, and every folder had been made."""

    def read(self, path: str) -> bytes | None:
        data = super().read(path)
        return None if data is None else with_one_item(data.decode("latin-1")).encode("latin-1")

    def entries(self, path: str) -> Mapping[str, bool] | None:
        return super().entries(path) or {}


def with_one_item(description: str) -> str:
    return _QUEUE_FROM_FILES.sub(rf"\1 in ({ANY_ITEM})", description)
