"""Every pair of features is either refused at submit, with a reason, or runs with both in effect."""

import re
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path

import pytest

from idlegrid import InvalidError
from idlegrid_model.checks.conflicts import CONFLICTS
from tests.combinations.cases import FEATURES, WAREHOUSES, Case, ExclusiveError
from tests.combinations.labs import equipped, flocking_to
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

PAGE = Path(__file__).parents[2] / "docs/combinations.md"
REASONS = [*(reason for row in CONFLICTS.values() for reason in row.values()), "its submit description decides that"]
HOME_BECAUSE = {
    "encrypt": "it is encrypted",
    "mount": "it has a mount",
    "mpi": "it is an MPI job",
    "reservation": "it names a reservation",
    "checkpoint auto": "no grid takes a process image",
}
ONE_VOTE_ABROAD = ("quorum", "volunteers")
NEEDS_A_REAL_GPU = ("image", "gpus")
_ROOM = threading.Lock()


@pytest.fixture
def lab(make_grid, tmp_path):
    with equipped(make_grid(workers=0, scale={"warehouse": WAREHOUSES}), tmp_path) as lab:
        yield lab


@pytest.fixture
def home(lab, make_grid, tmp_path):
    with flocking_to(lab, make_grid(workers=1, cpus=4, scale={"warehouse": WAREHOUSES}), tmp_path) as home:
        yield home


def run(case):
    # A reservation's further jobs would run as ordinary ones.
    with _ROOM if case.has("reservation") else nullcontext():
        application = case.submit()
        try:
            application.wait(timeout=120)
        except TimeoutError:
            why = application.why().message
            application.cancel()
            raise AssertionError(f"it waits: {why}") from None
    case.check(application)


def failures_of(attempt, all_names):
    def failure(names):
        try:
            return attempt(names)
        except Exception:
            return f"{' with '.join(names)}: {traceback.format_exc(limit=-1)}"

    with ThreadPoolExecutor(4) as threads:
        return "\n".join(filter(None, threads.map(failure, all_names)))


def test_each_pair_is_refused_or_works(lab, tmp_path):
    def attempt(names):
        try:
            run(Case(tmp_path / "+".join(names), names, lab))
        except ExclusiveError:
            pass
        except InvalidError as refusal:
            assert any(reason in str(refusal) for reason in REASONS), refusal

    pairs = [pair for pair in combinations(FEATURES, 2) if pair != NEEDS_A_REAL_GPU]
    assert not (failures := failures_of(attempt, pairs)), failures


def test_each_feature_works_in_another_grid_or_stays_at_home_as_the_manual_says(home, tmp_path):
    def attempt(names):
        case, [name] = Case(tmp_path / names[0], names, home), names
        if name in HOME_BECAUSE:
            application = case.submit()
            wait_until(lambda: HOME_BECAUSE[name] in application.why().message, 60, HOME_BECAUSE[name])
        elif name in ONE_VOTE_ABROAD:
            [job] = case.submit().jobs()
            wait_until(lambda: [each.workers for each in job.refresh().votes] == [["away"]], 120, "the host's vote")
        else:
            run(case)
            assert all(each.worker == "away" and each.ran_on for each in case.attempts)

    assert set(re.findall(r"^\| ([\w ]+) \| no \|", PAGE.read_text(), re.MULTILINE)) == HOME_BECAUSE.keys()
    assert not (failures := failures_of(attempt, combinations(FEATURES, 1))), failures
