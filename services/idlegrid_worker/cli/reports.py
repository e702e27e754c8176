"""A worker's status, for people and for scripts."""

import json
import math
from collections.abc import Iterable
from typing import Any

import msgspec

from idlegrid_model.units import format_duration, format_size
from idlegrid_model.words import count
from idlegrid_worker.owner.status import ProbeStatus, Status

_FOR_OUR_OWN_USE = ("setup", "needs", "idle_probes", "displays")


def as_json(shown: Status | list[Status]) -> str:
    return json.dumps(list(map(_flat, shown)) if isinstance(shown, list) else _flat(shown), indent=2)


def in_a_line(status: Status) -> str:
    name = status.setup.name if status.setup else status.folder
    wait = "" if status.wait is None else f"; {_duration(status.wait)} to go"
    return _printable(f"{name}: {status.state}: {status.message}{wait}")


def in_full(status: Status) -> str:
    rows = [("Jobs", f"{job.id} of {job.owner}: {job.state}, ran {_duration(job.seconds)}") for job in status.jobs]
    if status.evict_in is not None:
        rows.append(("Jobs", f"are evicted in {_duration(status.evict_in)}, unless they have continued by then"))
    rows = rows or [("Jobs", "none")]
    if setup := status.setup:
        rows += [
            ("Grid", f"{setup.url}, {'connected' if status.connected else 'not connected'}"),
            ("Policy", f"{setup.policy}; it offers {count(setup.cpus, 'CPU')} and {format_size(setup.memory)}"),
            ("Sandbox", f"{setup.sandbox}: {setup.sandbox_summary}"),
            ("Containers", setup.containers),
        ]
    if status.role is not None:
        rows.append(("Role", status.role))
    if status.port is not None:
        rows.append(("Port", f"{status.port} is open to other workers, for an MPI job"))
    return "\n".join([in_a_line(status), *_lines([*rows, ("Folder", status.folder)]), *probe_lines(status.probes)])


def probe_lines(probes: Iterable[ProbeStatus]) -> list[str]:
    return _lines([("Probes", f"{probe.name:<10} {probe.state:<6} {probe.detail}".rstrip()) for probe in probes])


def _lines(rows: list[tuple[str, str]]) -> list[str]:
    above = ["", *(heading for heading, _ in rows)]
    return [
        _printable(f"  {'' if heading == before else heading:<11} {text}")
        for (heading, text), before in zip(rows, above, strict=False)
    ]


def _flat(status: Status) -> dict[str, Any]:
    fields = msgspec.to_builtins(status)
    return {key: value for key, value in ((fields["setup"] or {}) | fields).items() if key not in _FOR_OUR_OWN_USE}


def _duration(seconds: float) -> str:
    return format_duration(math.ceil(seconds))


def _printable(text: str) -> str:
    """Any account may have written an installed worker's status."""
    return "".join(character if character.isprintable() else " " for character in text)
