"""How long jobs will take, and what they will use: learned from those that have succeeded, for each user apart."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from idlegrid_coordinator.core.predictions.likeness import Likeness, likeness_of
from idlegrid_coordinator.core.predictions.speeds import Belief, Corrections, Machine, Machines, least_usual
from idlegrid_coordinator.core.predictions.timings import Fits, Sample, Timings
from idlegrid_coordinator.core.state.changes import DELETED, Record, encoded
from idlegrid_model.predictions import ASSUMED_SECONDS, Basis, Paces, Prediction
from idlegrid_model.spec import Step, seconds_in

RECORD_PREFIX = "predictor/"
TIMINGS_PER_USER = 1000

# What a worker spends on a job besides running it, so that an instant program does not count as free.
OVERHEAD_SECONDS = 0.001

_ESTIMATE_MAY_BE_OFF_BY = 2.0
_LEAST_SIMILAR_JOBS = 3
_FEW_JOBS = 8

# Shorter jobs say more about starting a process than about the machine's speed.
_LEAST_SECONDS_TO_COMPARE = 0.1


@dataclass(slots=True)
class _Experience:
    """One user's."""

    timings: dict[str, Timings] = field(default_factory=dict)
    """The one that was added to last comes last."""

    corrections: Corrections = field(default_factory=Corrections)
    paces_told: tuple[float | None, float] = (None, 0.0)
    stored: set[str] = field(default_factory=set)
    changed: dict[str, None] = field(default_factory=dict)


class Predictor:
    def __init__(self) -> None:
        self.machines = Machines()
        self._users: dict[str, _Experience] = {}

    def predict(
        self, owner: str, step: Step, input_bytes: float | None = None, likeness: Likeness | None = None
    ) -> Prediction:
        """For one of its jobs; with no size, for one like those before. A `StepRun` has its likeness at hand."""
        timings, basis = self._closest(owner, likeness or likeness_of(step))
        estimate = seconds_in(step.estimate)
        seconds = estimate or ASSUMED_SECONDS
        at_most, memory, outputs = seconds * _ESTIMATE_MAY_BE_OFF_BY, 0.0, 0.0
        if estimate and basis is not Basis.TIMED:
            basis = Basis.ESTIMATE
        if timings is not None:
            fits = self._fits(owner, timings)
            memory = fits.memory.cautious(input_bytes) if fits.memory else 0.0
            outputs = fits.outputs.expected(input_bytes) if fits.outputs else 0.0
            if basis is not Basis.ESTIMATE:
                typical = self.machines.typical_mips or 1.0
                seconds, at_most = fits.work.expected(input_bytes) / typical, fits.work.cautious(input_bytes) / typical
        limit = step.timeout_seconds or 1e9
        return Prediction(
            seconds=min(seconds, limit),
            at_most=min(max(seconds, at_most), 1e9),
            peak_memory=round(min(memory, 2**62)),
            output_bytes=round(min(outputs, 2**62)),
            basis=basis,
            jobs=timings.jobs if timings and basis is not Basis.ESTIMATE else 0,
        )

    def speed(self, owner: str, worker: str) -> float:
        """A typical worker's is 1."""
        return self._pace(owner, worker) / (self.machines.typical_mips or 1.0)

    def rate(self, worker: str) -> float:
        """The bytes that it fetches in a second."""
        return self.machines.rate(worker)

    def paces(self, owner: str) -> Paces:
        """The same for the least usual workers, to be sent to the scheduler, which knows their Mips."""
        corrections, machines = self._of(owner).corrections, self.machines
        return Paces(
            machines.typical_mips,
            least_usual({worker: corrections.of(worker) for worker in corrections.beliefs}, 1.0),
            machines.unusual_rates,
            machines.usual_rate,
        )

    def take_paces(self, owner: str, *, anyway: bool) -> Paces | None:
        """None if they are much the same as when they were last taken."""
        experience = self._of(owner)
        mips, moved = experience.paces_told
        if anyway or mips != self.machines.typical_mips or experience.corrections.has_moved_since(moved):
            experience.paces_told = (self.machines.typical_mips, experience.corrections.moved)
            return self.paces(owner)
        return None

    def of_late(self, owner: str, likeness: Likeness) -> float | None:
        """For handing jobs ahead, where too many is the dearer mistake: only the same command counts."""
        timings = self._of(owner).timings.get(likeness.command)
        return None if timings is None else timings.of_late

    def doubt(self, owner: str, likeness: Likeness) -> None:
        """Its jobs were not as short as they have been."""
        if (timings := self._of(owner).timings.get(likeness.command)) is not None:
            timings.of_late = None
            self._of(owner).changed[likeness.command] = None

    def observe(self, owner: str, likeness: Likeness, samples: Sequence[Sample], jobs: int, mean: float) -> None:
        """So many jobs succeeded on one worker, in `mean` seconds each. The samples are some of them."""
        experience = self._of(owner)
        if (timings := experience.timings.get(likeness.command)) is not None:
            self._compare(owner, timings, samples)
        for key in dict.fromkeys(reversed(likeness)):
            timings = experience.timings[key] = experience.timings.pop(key) if key in experience.timings else Timings()
            timings.add(samples, jobs)
            experience.changed[key] = None
        assert timings is not None
        timings.of_late = max(mean, ((timings.of_late or mean) + mean) / 2)
        while len(experience.timings) > TIMINGS_PER_USER:
            del experience.timings[oldest := next(iter(experience.timings))]
            experience.changed[oldest] = None
            if oldest not in experience.stored:
                del experience.changed[oldest]

    def hindsight(self, owner: str, likeness: Likeness) -> Iterator[tuple[Sample, float]]:
        """The same command's latest jobs, each with the seconds that would now be predicted for it on its worker."""
        if (timings := self._of(owner).timings.get(likeness.command)) is not None:
            work = self._fits(owner, timings).work
            for sample in timings.samples:
                yield sample, work.expected(sample.input_bytes) / self._pace(owner, sample.worker)

    def is_new_to(self, owner: str, likeness: Likeness) -> bool:
        """So few of its jobs have been timed that each would be missed."""
        timings = self._of(owner).timings.get(likeness.command)
        return timings is None or timings.jobs < _FEW_JOBS

    def take_records(self, partition: int, *, with_workers: bool) -> Iterator[Record]:
        """What has been learned since it was last taken. The records of workers are as large as the grid."""
        if with_workers and not self.machines.is_stored:
            self.machines.is_stored = True
            yield Record(f"{RECORD_PREFIX}machines/{partition}/", encoded(self.machines.known), live=True)
        for owner, experience in self._users.items():
            if with_workers and not experience.corrections.is_stored:
                experience.corrections.is_stored = True
                yield Record(f"{RECORD_PREFIX}speeds//{owner}", encoded(experience.corrections.beliefs), live=True)
            changed, experience.changed = experience.changed, {}
            for key in changed:
                timings = experience.timings.get(key)
                (experience.stored.add if timings else experience.stored.discard)(key)
                body = encoded(timings) if timings else DELETED
                yield Record(f"{RECORD_PREFIX}timings/{key}/{owner}", body, live=timings is not None)

    def restore(self, record: Record) -> None:
        kind, key, owner = record.key.removeprefix(RECORD_PREFIX).split("/", 2)
        if kind == "machines":
            self.machines = Machines(msgspec.json.decode(record.body, type=dict[str, Machine]))
        elif kind == "speeds":
            self._of(owner).corrections = Corrections(msgspec.json.decode(record.body, type=dict[str, Belief]))
        else:
            self._of(owner).timings[key] = msgspec.json.decode(record.body, type=Timings)
            self._of(owner).stored.add(key)

    def _of(self, owner: str) -> _Experience:
        return self._users.get(owner) or self._users.setdefault(owner, _Experience())

    def _closest(self, owner: str, likeness: Likeness) -> tuple[Timings | None, Basis]:
        known = self._of(owner).timings
        if likeness.command in known:
            return known[likeness.command], Basis.TIMED
        for key in (likeness.pattern, likeness.program):
            if key in known and known[key].jobs >= _LEAST_SIMILAR_JOBS:
                return known[key], Basis.SIMILAR
        return None, Basis.ASSUMED

    def _pace(self, owner: str, worker: str) -> float:
        """In Mips, which unlike speeds do not change as other workers come."""
        return self.machines.mips(worker) * self._of(owner).corrections.of(worker)

    def _fits(self, owner: str, timings: Timings) -> Fits:
        version = (self.machines.version, self._of(owner).corrections.moved)
        return timings.fits(lambda worker: self._pace(owner, worker), version)

    def _compare(self, owner: str, timings: Timings, samples: Sequence[Sample]) -> None:
        """Learns a worker's speed from how the same command has run on others."""
        for sample in samples:
            if sample.seconds < _LEAST_SECONDS_TO_COMPARE:
                continue
            fits = self._fits(owner, timings)
            if fits.paces.keys() - {sample.worker} and sample.input_bytes <= 2 * fits.work.largest_size:
                expected = fits.work.curve.at(sample.input_bytes) / self._pace(owner, sample.worker)
                surprise = math.log(expected / sample.seconds)
                self._of(owner).corrections.learn(sample.worker, surprise, fits.work.spread)
