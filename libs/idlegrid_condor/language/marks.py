"""Stand-ins for what differs from job to job, so that a text can be expanded once for all jobs.

A mark is a name between two NULs, which no submit file has. Quoting and lists take it for part of a word.
"""

from collections.abc import Mapping

EDGE = "\0"


def mark(name: str) -> str:
    return f"{EDGE}{name}{EDGE}"


# No variable of a queue statement can have these names.
CLUSTER, PROCESS, STEP, ROW = "#cluster", "#process", "#step", "#row"

CLUSTER_MARK = mark(CLUSTER)
NODE = "#pArAlLeLnOdE#"
"""What `$(Node)` is in the parallel universe, as in HTCondor. It is plain text until the step is written."""

OPAQUE = mark("#opaque")
"""Something that is computed from marks, or by chance."""


class ClusterNeededError(Exception):
    """The cluster's number is used where no placeholder can stand for it."""


def without_cluster(text: str) -> str:
    if CLUSTER_MARK in text:
        raise ClusterNeededError
    return text


def names_in(text: str) -> list[str]:
    return text.split(EDGE)[1::2]


def varies(text: str) -> bool:
    """The cluster's number is the same for all jobs."""
    return EDGE in text and EDGE in text.replace(CLUSTER_MARK, "")


def filled(text: str, values: Mapping[str, str]) -> str:
    """Marks without a value stay."""
    parts = text.split(EDGE)
    parts[1::2] = [values[name] if name in values else mark(name) for name in parts[1::2]]
    return "".join(parts)


def shown(text: str) -> str:
    return text.replace(CLUSTER_MARK, "$(Cluster)").replace(NODE, "$(Node)")
