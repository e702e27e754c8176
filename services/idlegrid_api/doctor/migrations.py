"""Which stores the grid has, which process would migrate each, and whether it may yet."""

import re
from collections.abc import Sequence

from idlegrid_model.operations import KeptStore, Migrations
from idlegrid_model.presence import Presence


def version_key(version: str) -> tuple[tuple[int, ...], bool, str]:
    """Number by number, and 1.2rc1 or 1.2.dev3 before 1.2."""
    release, rest = re.split(r"(?=[^\d.]|\.(?!\d)|$)", version, maxsplit=1, flags=re.ASCII)
    return tuple(int(number) for number in release.split(".") if number), not rest, rest


def outdated(processes: Sequence[Presence]) -> list[Presence]:
    newest = max((version_key(each.version) for each in processes), default=None)
    return [each for each in processes if version_key(each.version) != newest]


def name_all(processes: Sequence[Presence]) -> str:
    return ", ".join(f"the {each.service} at {each.instance} ({each.version})" for each in processes)


def plan_migrations(processes: Sequence[Presence]) -> Migrations:
    """Only the newest version knows what is pending, and a replica learns late that another has migrated."""
    keepers = [(process, store) for process in processes for store in process.stores]
    keepers.sort(key=lambda each: (version_key(each[0].version), each[1].format, each[0].instance))
    stores = {
        (process.service, process.name, store.name): KeptStore(
            name=store.name,
            format=store.format,
            pending=store.pending,
            service=process.service,
            warehouse=process.name or None,
            instance=process.instance,
        )
        for process, store in keepers
    }
    migrations = Migrations(stores=[stores[key] for key in sorted(stores)])
    if migrations.pending and (older := outdated(processes)):
        migrations.refusal = f"an older version still runs, so upgrade or stop these first: {name_all(older)}"
    return migrations
