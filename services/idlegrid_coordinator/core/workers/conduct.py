"""How each worker has fared with one step's jobs, and whether that looks like the worker's fault."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

FAILURES_BEFORE_SUSPICION = 5
_FAILURES_AFTER_SUCCESS = 20
_BY_CHANCE = 0.005


@dataclass(slots=True)
class Conduct:
    passes: int = 0
    """Jobs that succeeded here, or ran far longer than those that failed."""

    streak: Counter[int] = field(default_factory=Counter)
    """The jobs that failed here at once since the last pass, each with its failures that are not refunded."""

    is_bridge: bool = False
    on_probation: bool = False
    dismissed_at: int = 0
    """The step's passes when a suspicion last lapsed. Another needs fresh evidence."""

    @property
    def is_witness(self) -> bool:
        return self.passes > 0 and not self.streak


@dataclass(slots=True)
class Suspect:
    lapses: float
    probes: list[int] = field(default_factory=list)
    """Its failed jobs that were given another try elsewhere."""

    quarantined: bool = False


@dataclass(slots=True)
class Inquiry:
    """It is only in memory: after a takeover the evidence is gathered anew."""

    conduct: defaultdict[str, Conduct] = field(default_factory=lambda: defaultdict(Conduct))
    failing: dict[str, Conduct] = field(default_factory=dict)
    """The workers with a streak."""

    suspects: dict[str, Suspect] = field(default_factory=dict)
    passes: int = 0
    ordinary_failures: int = 0
    """Those that took long, or that a pass on the same worker followed."""

    slowest_failure: float = 0.0
    closed: bool = False
    """The jobs have been shown to fail by themselves."""

    def may_refund(self, job: int) -> bool:
        return any(job in conduct.streak for conduct in self.failing.values())

    def newly_suspect(self) -> list[str]:
        """The workers whose streak the step's rate of failure elsewhere does not explain."""
        rate = (self.ordinary_failures + 1) / (self.ordinary_failures + self.passes + 2)
        found = [
            worker
            for worker, conduct in self.failing.items()
            if worker not in self.suspects and self.passes > conduct.dismissed_at and _is_unlikely(conduct, rate)
        ]
        return found if found and any(conduct.is_witness for conduct in self.conduct.values()) else []


def _is_unlikely(conduct: Conduct, rate: float) -> bool:
    length = len(conduct.streak)
    if conduct.on_probation:
        return True
    # Neighbouring jobs often fail together, and short ones go to one worker together.
    least = _FAILURES_AFTER_SUCCESS if conduct.passes else FAILURES_BEFORE_SUSPICION
    return length >= least and rate**length < _BY_CHANCE
