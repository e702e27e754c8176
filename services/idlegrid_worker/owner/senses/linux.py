"""Linux's probes. Each is imported only if the policy has a use for it."""

import os
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from idlegrid_worker.owner.senses.sight import IdleProbe
from idlegrid_worker.owner.senses.terminals import Terminals

assert sys.platform == "linux"


def idle_probes(thorough: bool, displays: Collection[str]) -> dict[str, Callable[[], IdleProbe | None]]:
    return {
        "x11": lambda: _x11(displays, search=thorough and not displays),
        "wayland": lambda: _wayland() if thorough else None,
        "logind": lambda: _logind() if thorough else None,
        "terminals": Terminals,
    }


def session_probe() -> IdleProbe:
    return _wayland() if os.environ.get("WAYLAND_DISPLAY") else _x11((), search=False) or (lambda: None)


def load_probe() -> Callable[[], float]:
    from idlegrid_worker.owner.senses.linux_load import CpuTimes
    from idlegrid_worker.owner.senses.load import LoadMeter

    return LoadMeter(CpuTimes().owners_since_last)


def battery_probe(folder: str = "/sys/class/power_supply") -> Callable[[], bool | None]:
    """Not psutil's, which takes the battery of a cordless mouse for the machine's."""

    def on_battery() -> bool | None:
        supplies = [each for each in Path(folder).glob("*") if _says(each, "scope") != "Device"]
        batteries = [each for each in supplies if _says(each, "type") in ("Battery", "UPS")]
        batteries = [each for each in batteries if _says(each, "present") != "0"]
        if not batteries:
            return None
        # A battery's own status can lag behind the plug by seconds.
        if plugs := [_says(each, "online") for each in supplies if _says(each, "type") == "Mains"]:
            return set(plugs) == {"0"} and not any(_is_charger(each) for each in supplies)
        return any(_says(each, "status") == "Discharging" for each in batteries)

    return on_battery


def _is_charger(supply: Path) -> bool:
    return _says(supply, "type").startswith("USB") and _says(supply, "online") not in ("", "0")


def _says(supply: Path, name: str) -> str:
    try:
        return (supply / name).read_text().strip()
    except FileNotFoundError:
        return ""


def _x11(displays: Collection[str], *, search: bool) -> IdleProbe | None:
    # In a Wayland session, DISPLAY names a server that hears only of input to X programs.
    own = "" if os.environ.get("WAYLAND_DISPLAY") else os.environ.get("DISPLAY", "")
    # One that ssh forwards is another machine's.
    named = {int(local[1]) for name in displays or [own] if (local := re.fullmatch(r"(?:unix)?:(\d+)(?:\.\d+)?", name))}
    if not named and not search:
        return None
    from idlegrid_worker.owner.senses.x11 import X11

    return X11(named, search=search)


def _wayland() -> IdleProbe:
    from idlegrid_worker.owner.senses.wayland import Wayland

    return Wayland(os.environ)


def _logind() -> IdleProbe:
    from idlegrid_worker.owner.senses.logind import Logind

    return Logind(os.environ)
