"""Which warehouses should have a file, and what is still to be done before a pin has its copies. No I/O."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from idlegrid_model.errors import UnavailableError
from idlegrid_model.storage import DEFAULT_COPIES, Holdings, Pin


def weight(key: str, warehouse: str) -> bytes:
    """Rendezvous hashing: everyone finds the same order, and a new warehouse changes it for its own share only."""
    return hashlib.blake2b(f"{key}/{warehouse}".encode(), digest_size=8).digest()


def ranked(key: str, warehouses: Iterable[str]) -> list[str]:
    return sorted(warehouses, key=lambda warehouse: weight(key, warehouse))


class Placement:
    """One pin under way. Send what `next_requests` returns and `hear` each answer, until it returns nothing."""

    def __init__(self, pin: Pin, sound: Iterable[str], known: Iterable[str]) -> None:
        self._pin = pin
        self._sound = set(sound)
        self._known = self._sound.union(known)
        self._gone: set[str] = set()
        self._answered: set[str] = set()
        self._silent: set[str] = set()
        self._holders: dict[str, set[str]] = {sha256: set() for sha256 in pin.hashes}
        self._busy: defaultdict[str, set[str]] = defaultdict(set)
        self._refusers: defaultdict[str, set[str]] = defaultdict(set)
        self._refusals: dict[str, str] = {}

    def hear(self, name: str, request: Pin, answer: Holdings | None) -> None:
        if answer is None:
            self._silent.add(name)
            self._answered.discard(name)
            return
        self._answered.add(name)
        self._known.update(peer.name for peer in answer.peers)
        self._gone.update(peer.name for peer in answer.peers if peer.gone and peer.name not in self._sound)
        if answer.refusal:
            self._refusals[name] = answer.refusal
        missing, pending = set(answer.missing), set(answer.pending)
        for sha256 in request.hashes:
            self._busy[sha256].discard(name)
            if sha256 in pending:
                self._busy[sha256].add(name)
            elif sha256 not in missing:
                self._holders[sha256].add(name)
            elif sha256 in request.sources:
                self._refusers[sha256].add(name)

    def next_requests(self) -> dict[str, Pin]:
        if not self._answered and not self._silent:
            return dict.fromkeys(self._sound or self._known, self._pin)
        unasked = self._expected - self._answered - self._silent
        wanted: defaultdict[str, dict[str, str]] = defaultdict(dict)
        needs_the_rest = False
        for sha256, holders in self._holders.items():
            if (lacking := self._copies - len(holders)) <= 0:
                continue
            targets = self._targets(sha256)[:lacking] if holders else list(self._busy[sha256] & self._answered)
            for name in targets:
                wanted[name][sha256] = min(holders & self._answered or holders, default="")
            # One that has just failed to answer is waited for only if nothing else will do.
            needs_the_rest |= len(holders) + len(targets) < (self._pin.replicas or 1)
        requests = {name: self._part(sources) for name, sources in wanted.items()}
        return requests | dict.fromkeys(unasked if needs_the_rest else (), self._pin)

    def missing(self) -> list[str]:
        """The outcome. Raises UnavailableError unless every other file has the copies that it must have."""
        away = ", ".join(sorted(self._expected - self._answered))
        for sha256, holders in self._holders.items():
            if len(holders) >= self._copies:
                continue
            if self._busy[sha256] & self._answered or (holders and self._targets(sha256)):
                raise UnavailableError("the warehouses are still copying or checking the files; try again shortly")
            if not holders and away:
                raise UnavailableError(f"the grid's warehouse is not answering ({away}); try again shortly")
            if holders and self._pin.replicas:
                raise UnavailableError(self._too_few(len(holders)))
        return [sha256 for sha256, holders in self._holders.items() if not holders]

    def short(self) -> dict[str, list[str]]:
        """For each warehouse, its files that another could take later."""
        short = defaultdict(list)
        possible = min(self._copies, len(self._expected))
        for sha256, holders in self._holders.items():
            for name in holders if len(holders) < possible else ():
                short[name].append(sha256)
        return short

    @property
    def _copies(self) -> int:
        return self._pin.replicas or DEFAULT_COPIES

    @property
    def _expected(self) -> set[str]:
        return (self._known - self._gone) | self._answered

    def _targets(self, sha256: str) -> list[str]:
        able = ranked(sha256, self._answered - self._holders[sha256] - self._refusers[sha256])
        return sorted(able, key=lambda name: name not in self._busy[sha256])

    def _part(self, sources: dict[str, str]) -> Pin:
        pin = self._pin
        places = [place for place, sha256 in enumerate(pin.hashes) if sha256 in sources]
        return replace(
            pin,
            hashes=[pin.hashes[place] for place in places],
            jobs=[pin.jobs[place] for place in places] if pin.jobs else [],
            sources={sha256: source for sha256, source in sources.items() if source},
        )

    def _too_few(self, copies: int) -> str:
        causes = self._refusals | dict.fromkeys(self._known - self._answered, "it is not answering")
        why = "; ".join(f"warehouse {name}: {cause}" for name, cause in sorted(causes.items()))
        return f"replicas: only {copies} of {self._copies} copies can be made now ({why or 'too few warehouses'})"
