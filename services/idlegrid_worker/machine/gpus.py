"""The machine's NVIDIA devices, as `nvidia-smi` lists them."""

import contextlib
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"

_PROGRAM = "nvidia-smi"
_PATIENCE = 15.0
_MOMENT = 0.2

_CARD = re.compile(r"GPU (?P<index>\d+): (?P<name>.+) \(UUID: (?P<id>GPU-[^)\s]+)\)")
_SLICE = re.compile(r"\s+(?P<name>MIG \S*?(?P<gib>\d+)gb\S*)\s+Device\s+\d+: \(UUID: (?P<id>MIG-[^)\s]+)\)")
_FIGURE = re.compile(r"^(GPU-[^,\s]+), *(\d+(?:\.\d+)?)\s*$", re.MULTILINE)
_CUDA_VERSION = re.compile(r"CUDA (?:UMD )?Version\s*: *(\d+\.\d+)")

# One figure to a query, since a driver that does not know a field refuses the whole query.
_QUESTIONS = (
    ("-L",),
    ("--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits"),
    ("--query-gpu=uuid,compute_cap", "--format=csv,noheader,nounits"),
    ("-q", "-d", "COMPUTE"),
)


class Device(NamedTuple):
    """A card, or a MIG slice of one."""

    id: str
    """Its UUID. CUDA does not number devices as `nvidia-smi` does."""

    name: str
    card_index: int
    card_id: str
    memory_mib: int | None = None
    capability: float | None = None
    cuda_version: float | None = None


class Gpus(NamedTuple):
    devices: Sequence[Device] = ()
    guarded: bool = False
    """The machine may have devices, offered or not, so a job must be told which are its own."""

    failure: str | None = None


class _Answer(NamedTuple):
    text: str = ""
    failure: str | None = None


def detect_gpus(environment: Mapping[str, str], *, wanted: bool = True, patience: float = _PATIENCE) -> Gpus:
    program, visible = shutil.which(_PROGRAM, path=environment.get("PATH")), environment.get(VISIBLE_DEVICES)
    if program is None or not wanted:
        return Gpus(guarded=program is not None or visible is not None)
    deadline = time.monotonic() + patience
    try:
        # Side by side, since each may take seconds while the driver wakes the cards.
        processes = [_ask([program, *question]) for question in _QUESTIONS]
    except OSError as error:
        return Gpus(guarded=True, failure=f"{_PROGRAM} cannot be started: {error}")
    listing, *details = (_answer(process, deadline) for process in processes)
    devices = read_devices(listing.text, *(answer.text for answer in details))
    return Gpus(devices if visible is None else only_visible(devices, visible), True, listing.failure)


def read_devices(listing: str, memories: str, capabilities: str, summary: str) -> list[Device]:
    memory, capability = ({id: float(n) for id, n in _FIGURE.findall(text)} for text in (memories, capabilities))
    cuda_version = float(found[1]) if (found := _CUDA_VERSION.search(summary)) else None
    cards: list[tuple[Device, list[Device]]] = []
    for line in listing.splitlines():
        if match := _CARD.match(line):
            id = match["id"]
            mib = int(memory[id]) if id in memory else None
            cards.append(
                (Device(id, match["name"], int(match["index"]), id, mib, capability.get(id), cuda_version), [])
            )
        elif cards and (match := _SLICE.match(line)):
            card, slices = cards[-1]
            name = f"{card.name} {match['name']}"
            slices.append(card._replace(id=match["id"], name=name, memory_mib=1024 * int(match["gib"])))
    return [device for card, slices in cards for device in slices or [card]]


def only_visible(devices: Sequence[Device], visible: str) -> list[Device]:
    """As in CUDA, a UUID may be cut short, and the list ends at the first entry that names no one device."""
    chosen: list[Device] = []
    for entry in map(str.strip, visible.split(",")):
        on_card = [each for each in devices if entry == str(each.card_index) or _starts(each.card_id, entry)]
        named = on_card or [each for each in devices if _starts(each.id, entry)]
        if len({each.card_id if on_card else each.id for each in named}) != 1:
            break
        chosen += named
    return list(dict.fromkeys(chosen))


def gpu_attributes(devices: Sequence[Device]) -> dict[str, int | float | str]:
    """What holds for whichever of them a job gets."""
    names = {device.name for device in devices}
    common = {
        "DeviceName": names.pop() if len(names) == 1 else None,
        "Capability": _least([device.capability for device in devices]),
        "GlobalMemoryMb": _least([device.memory_mib for device in devices]),
        "DriverVersion": _least([device.cuda_version for device in devices]),
    }
    known = {name: value for name, value in common.items() if value is not None}
    return {prefix + name: value for prefix in ("GPUs_", "CUDA") for name, value in known.items()}


def _least(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return min(known, default=None) if len(known) == len(figures) else None


def _starts(uuid: str, entry: str) -> bool:
    return len(entry) > len("GPU-") and uuid.startswith(entry)


def _ask(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )


def _answer(process: subprocess.Popen[str], deadline: float) -> _Answer:
    try:
        text, _ = process.communicate(timeout=max(_MOMENT, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        process.kill()
        # One that is stuck in the driver does not die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_MOMENT)
        return _Answer(failure=f"{_PROGRAM} did not answer in time")
    if process.returncode:
        return _Answer(failure=f"{_PROGRAM} exited with status {process.returncode}: {text.strip()[:300]}")
    return _Answer(text)
