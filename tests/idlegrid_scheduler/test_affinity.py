import random

import pytest

from idlegrid_model.affinity import Lot
from tests.idlegrid_scheduler.test_fair_share import lengths
from tests.support.market import GIB, jobs

DATABASE, INDEX, TABLE = (1, 9 * GIB), (2, 5 * GIB), (3, 5 * GIB)


def test_a_job_goes_to_the_worker_with_most_of_its_bytes_unless_it_ranks_another_higher(market):
    market.offer("none", attributes={"Mips": 2})
    market.offer("largest", files=[1])
    market.offer("most", files=[2, 3])
    lots = [Lot((DATABASE, INDEX, TABLE), 1)]
    market.demand(jobs(1, lots=lots), jobs(1, lots=lots, rank="Mips"))
    assert market.round() == [("most", 1), ("none", 1)]


def test_no_job_waits_for_the_worker_that_has_its_files(market):
    market.offer("far")
    market.offer("near", cpus=1, files=[1])
    market.demand(jobs(9, lots=[Lot((DATABASE,), 9)]))
    assert market.round() == [("near", 1), ("far", 2)]


@pytest.mark.parametrize("cpus", [1, 4])
@pytest.mark.parametrize("form", ["in turn", "in blocks", "shuffled", "as applications"])
def test_200_jobs_over_8_inputs_move_at_most_half_of_what_random_placement_does(timeline, form, cpus):
    inputs = [((key, GIB + key * GIB // 8),) for key in range(8)]
    files = {"in turn": inputs * 25, "shuffled": random.Random(1).sample(inputs * 25, 200)}.get(
        form, sorted(inputs * 25)
    )
    for name in "abcd":
        timeline.add(name, cpus=cpus)
    for length, own in zip(lengths(200), files, strict=True):
        timeline.submit([length], files=[own], input_bytes=own[0][1] if form == "as applications" else 0)
    timeline.run_until(10_000)
    generator = random.Random(1)
    at_random = sum(own[0][1] for own, _ in {(own, generator.choice("abcd")) for own in files})
    last_start = max(run.start for run in timeline.runs)
    assert (len(timeline.runs), timeline.bytes_moved <= at_random / 2) == (200, True)
    assert timeline.cpu_seconds("researcher", 0, last_start) == pytest.approx(4 * cpus * last_start)


def test_short_jobs_are_handed_ahead_by_their_files(market):
    market.offer("a", free=0, spare=1.0, files=[3])
    market.offer("b", free=0, spare=1.0, files=[1])
    market.demand(jobs(20, seconds=0.01, lots=[Lot((DATABASE,), 10), Lot((TABLE,), 10)]))
    assert market.round() == [("a", 10), ("b", 10)]
    assert [each.lots for each in market.proposals] == [[(TABLE,)], [(DATABASE,)]]


def test_a_job_whose_files_nobody_has_is_not_passed_over_for_ever(timeline):
    timeline.add("a", cpus=1)
    timeline.submit([1] * 402, files=[(TABLE,), (INDEX,)] + [(TABLE,)] * 400)
    timeline.run_until(300)
    assert (INDEX,) in [run.files for run in timeline.runs]
