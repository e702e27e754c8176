"""Placing the attempts of a quorum, and explaining why they wait."""

from idlegrid_model.messages import Restriction
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.views.workers import list_workers
from idlegrid_scheduler.why.job import explain_shapes
from tests.support.market import GIB, jobs


def test_a_job_goes_only_to_machines_that_it_has_not_had(market):
    market.offer("a", cpus=8)
    market.demand(jobs(1, quorum=2, voters=("a",)))
    assert market.round() == []
    market.offer("b")
    assert market.round() == [("b", 1)]


def test_too_few_machines_are_told_at_submit_and_later(market):
    market.offer("a", cpus=8)
    market.offer("small", memory=GIB)
    fresh, begun = jobs(1, quorum=2, memory=2 * GIB), jobs(1, quorum=2, memory=2 * GIB, voters=("a",))
    for why in (*explain_shapes(market.pool, [fresh.shape], 0, brief=True), market.why(begun)):
        assert (why.reason, why.never) == ("quorum", True)
        assert "its quorum needs 2 different machines, and only a can run it" in why.message
    market.offer("b")
    assert not market.why(fresh).never
    assert market.why(begun).message.startswith("its quorum of 2 needs a machine other than a; ")
    assert "having disagreed" in market.why(jobs(1, quorum=2, memory=2 * GIB, voters=("a", "b"))).message


def test_a_job_that_no_machine_can_run_is_not_blamed_on_its_quorum(market):
    market.offer("a")
    assert market.why(jobs(1, quorum=2, cpus=64)).reason == "cpus"


def test_a_flagged_worker_gets_jobs_until_it_is_quarantined(market):
    market.offer("a")
    market.rules(restricted={"a": Restriction(None, "", flag="it was outvoted")})
    market.demand(jobs(1))
    assert market.round() == [("a", 1)]
    (status,) = list_workers(market.pool)
    assert (status.state, status.flag, status.message) == ("idle", "it was outvoted", None)
    market.rules(restricted={"a": Restriction(WorkerState.QUARANTINED, "again", flag="it was outvoted")})
    market.demand(jobs(2))
    assert market.round() == []


def test_tabs_that_make_no_quorum_are_said_to_be_one_machine(market):
    market.offer("volunteer-0123456789")
    assert "tabs at one address are one machine" in market.why(jobs(1, quorum=2, volunteers=True)).message
