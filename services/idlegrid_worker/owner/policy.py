"""What the owner allows, and when. The two presets need neither YAML nor ClassAds, and so load neither."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from idlegrid_model.errors import InvalidError
from idlegrid_worker.execution.allowance import Allowance

if TYPE_CHECKING:
    from idlegrid_worker.owner.formulas import Formula

QUESTIONS = ("START", "SUSPEND", "CONTINUE", "PREEMPT")
IDLE_PROBES = ("x11", "wayland", "logind", "sessions", "terminals", "windows", "macos")

SIGNERS_COPY = ".signers.pem"
"""After the name of a policy that `worker install` has copied: its copy of the file that `signed_by` names."""


class Entry(NamedTuple):
    """One setting in a policy file."""

    key: str
    text: str
    """The items of a list are joined with commas."""

    place: str
    """Its file and line."""

    is_assignment: bool = False

    def error(self, message: object) -> InvalidError:
        return InvalidError(f"{self.place}: {message}")


class Cap(NamedTuple):
    """An amount, or else a share of the machine."""

    amount: int | None = None
    share: float = 1.0
    firm: bool = True
    """Whether it also bounds an option such as --memory."""

    def offer(self, whole: int, option: int | None) -> int:
        most = max(1, int(whole * self.share)) if self.amount is None else self.amount
        if option is None:
            return min(whole, most)
        return min(option, most) if self.firm else option


NO_CAP = Cap(firm=False)


class Needs(NamedTuple):
    """What must be known of the owner. What is not needed is not probed."""

    keyboard: bool
    load: bool
    battery: bool


class Authorities(NamedTuple):
    certificates: str
    """As PEM."""

    fingerprints: tuple[str, ...]


class Policy(NamedTuple):
    name: str
    minds_keyboard: bool = True
    start_after: float = 15 * 60
    resume_after: float = 5 * 60
    evict_after: float = 10 * 60
    owner_load: float | None = 0.5
    """In CPUs."""

    minds_battery: bool = True
    hours: str | None = None
    time_zone: str | None = None
    cpus: Cap = NO_CAP
    memory: Cap = Cap(share=0.5, firm=False)
    """A suspended job keeps its memory while the owner works."""

    disk: Cap = NO_CAP
    processes: int = Allowance(0).processes
    checkpoint_grace: float = Allowance(0).grace
    network: bool = False
    promotion: bool = False
    recruitment: bool | None = None
    """None if the owner has not said."""

    signed_by: Authorities | None = None
    probes: tuple[str, ...] = IDLE_PROBES
    displays: tuple[str, ...] = ()
    """If there are any, no others are looked for."""

    formulas: Mapping[str, "Formula"] = {}
    """By question. Each replaces the plain rule."""

    @property
    def needs(self) -> Needs:
        plain = not self.formulas.keys() >= {"START", "SUSPEND", "CONTINUE"}
        named = [formula.needs for formula in self.formulas.values()]
        return Needs(
            keyboard=(plain and self.minds_keyboard) or any(each.keyboard for each in named),
            load=(plain and self.owner_load is not None) or any(each.load for each in named),
            battery=(plain and self.minds_battery) or any(each.battery for each in named),
        )

    @property
    def is_unconditional(self) -> bool:
        return not (any(self.needs) or self.hours or self.formulas)

    def allowance(self, memory: int) -> Allowance:
        return Allowance(memory, processes=self.processes, grace=self.checkpoint_grace, network=self.network)

    def local_time(self, timestamp: float) -> datetime:
        if self.time_zone is None:
            return datetime.fromtimestamp(timestamp)
        from zoneinfo import ZoneInfo

        return datetime.fromtimestamp(timestamp, ZoneInfo(self.time_zone))


PRESETS = {
    "desktop": Policy("desktop"),
    "dedicated": Policy(
        "dedicated", minds_keyboard=False, owner_load=None, minds_battery=False, memory=NO_CAP, network=True
    ),
}


def load_policy(choice: str) -> Policy:
    """A preset's name, or a file's path. Raises InvalidError."""
    if choice in PRESETS:
        return PRESETS[choice]
    from idlegrid_worker.owner.policy_keys import read_policy

    return read_policy(choice)
