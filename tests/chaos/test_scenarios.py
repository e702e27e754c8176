"""Each scenario's verdict passes what a sound grid leaves, and notices each thing that it is meant to."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from idlegrid_local.services import SERVICES
from idlegrid_model.states import JobState, Outcome
from idlegrid_model.views import Attempt, JobStatus, Votes
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.scenarios.flocked_loop import FlockedLoop, SeenLoop
from tests.chaos.scenarios.quorum import QuorumWithReplicas, SeenQuorum
from tests.chaos.scenarios.reserved_dag import ReservedDag, SeenDag

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ABROAD, AT_HOME = {"worker": "away", "ran_on": "lender"}, {"worker": "desktop"}


def job(number, step, *attempts, **more):
    usual = {"worker": "worker-2", "outcome": Outcome.SUCCEEDED, "started": NOW, "ended": NOW, "seconds": 5, "cost": 0}
    attempts = [Attempt(number=at, **usual | each) for at, each in enumerate(attempts or [{}], start=1)]
    what = {"id": f"7_{number}", "name": step, "step": step, "index": 0, "params": {}, "command": []}
    return JobStatus(**what, state=JobState.SUCCEEDED, accepted=len(attempts), attempts=attempts, **more)


def sound_loop():
    evicted, resumed = {"outcome": Outcome.EVICTED}, {"resumed_from": 1}
    jobs = [
        *(job(0, "loop.1.count", AT_HOME | evicted, ABROAD | resumed), job(1, "loop.1.count"), job(2, "loop.1.add")),
        *(job(3, "loop.2.count", ABROAD | evicted, AT_HOME | resumed), job(4, "loop.2.count"), job(5, "loop.2.add")),
    ]
    lines = ["1 1 0 7_0.2 7_0.1", "1 2 0 7_1.1 fresh", "2 1 2 7_3.2 7_3.1", "2 2 2 7_4.1 fresh"]
    stage = {"urls": ["https://home", "https://host"], "replicas": Counter(2 * list(SERVICES))}
    tally = "".join(f"{line} confined\n" for line in lines)
    return SeenLoop(
        id="7", jobs=jobs, tally=tally, faults_of_signatures=[], verified_jobs=6, bridge_ends=["-9"], **stage
    )


def sound_dag():
    jobs = [job(number, step) for number, step in enumerate(["top", "left", "right", "bottom", "bottom.post"])]
    checked = "seed\ntop 7_0.1\nleft 7_1.1\nseed\ntop 7_0.1\nright 7_2.1\nbottom 7_3.1\npost 0\n"
    return SeenDag(id="7", jobs=jobs, checked=checked, reserved_from=NOW)


def sound_quorum():
    attempts = [{"worker": worker, "vote": vote} for worker, vote in (("a", "wrong"), ("b", "right"), ("c", "right"))]
    votes = [
        Votes(answer="right", summary="", workers=["b", "c"], attempts=[2, 3], agreed=True),
        Votes(answer="wrong", summary="", workers=["a"], attempts=[1], agreed=False),
    ]
    files = {"answers": {"1.txt": b"0 1\n"}, "fetched": {"1.txt": b"0 1\n"}, "copies": {"1.txt": 2}}
    return SeenQuorum(id="7", jobs=[job(0, "main", *attempts, votes=votes)], **files)


def changed(field, old, new):
    return lambda seen: setattr(seen, field, getattr(seen, field).replace(old, new, 1))


def given(**fields):
    return lambda seen: [setattr(seen, name, value) for name, value in fields.items()]


def in_attempt(job, attempt, **fields):
    return lambda seen: given(**fields)(seen.jobs[job].attempts[attempt])


def failing(seen):
    seen.jobs[0].state = JobState.FAILED


SOUND = {FlockedLoop: sound_loop, ReservedDag: sound_dag, QuorumWithReplicas: sound_quorum}
HARMS = [
    (FlockedLoop, failing, "is failed"),
    (FlockedLoop, lambda seen: seen.jobs.pop(), "has 5 jobs"),
    (FlockedLoop, given(faults_of_signatures=["7_0: its output is not the signed one"]), "verify says"),
    (FlockedLoop, given(verified_jobs=0), "0 are verified"),
    (FlockedLoop, changed("tally", "confined", "exposed"), "its tally"),
    (FlockedLoop, changed("tally", "7_0.1", "fresh"), "its tally"),
    (FlockedLoop, changed("tally", "2 2 2", "2 2 0"), "its tally"),
    (FlockedLoop, changed("tally", "7_1.1", "7_1.2"), "its tally"),
    (FlockedLoop, in_attempt(0, 1, resumed_from=None), "its tally"),
    (FlockedLoop, in_attempt(0, 0, outcome=Outcome.LOST), "no jobs evicted at home"),
    (FlockedLoop, in_attempt(3, 0, worker="desktop"), "no jobs evicted abroad"),
    (FlockedLoop, in_attempt(0, 1, ran_on=None), "no jobs that ran in the other grid"),
    (FlockedLoop, given(bridge_ends=["-9", "1"]), "ended by itself"),
    (FlockedLoop, given(urls=["http://home"]), "has no TLS"),
    (FlockedLoop, lambda seen: seen.replicas.subtract(["api"]), "no second api"),
    (ReservedDag, failing, "is failed"),
    (ReservedDag, lambda seen: seen.jobs.pop(), "its jobs are"),
    (ReservedDag, changed("checked", "top 7_0.1", "top 7_0.2"), "brought back"),
    (ReservedDag, changed("checked", "post 0\n", ""), "brought back"),
    (ReservedDag, in_attempt(0, 0, started=NOW - timedelta(seconds=2)), "before its reservation"),
    (ReservedDag, lambda seen: [in_attempt(at, 0, cost=30 * 5 / 3600)(seen) for at in range(4)], "no nodes that ran"),
    (QuorumWithReplicas, failing, "is failed"),
    (QuorumWithReplicas, given(fetched={"1.txt": b"0 1\nwrong\n"}), "jobs gave"),
    (QuorumWithReplicas, given(copies={"1.txt": 1}), "had 1 copies"),
    (QuorumWithReplicas, in_attempt(0, 1, worker="c"), "alone"),
    (QuorumWithReplicas, in_attempt(0, 1, vote="wrong"), "alone"),
    (QuorumWithReplicas, lambda seen: seen.jobs[0].votes.pop(), "no answers that were outvoted"),
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_sound_application_passes_and_none_does_not(scenario):
    assert list(scenario.verdict([SOUND[scenario]()])) == []
    assert list(scenario.verdict([])) == [f"{scenario.name}: there were no applications"]


@pytest.mark.parametrize(("scenario", "harm", "words"), HARMS)
def test_the_verdict_notices(scenario, harm, words):
    harm(seen := SOUND[scenario]())
    assert words in "\n".join(scenario.verdict([seen]))
