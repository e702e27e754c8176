from idlegrid.cli._using.worker_tree import as_tree
from idlegrid_model.promotions import PromotionStatus
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkerStatus
from tests.support.sim import START


def listed(name, master=None, *, promoted=False):
    usual = {"platform": "", "version": "", "last_seen": START, "cpus": 1, "memory": 1, "running": 0, "attributes": {}}
    promotion = PromotionStatus(state="leading", by="admin", since=START) if promoted else None
    return WorkerStatus(name=name, state=WorkerState.IDLE, master=master, promotion=promotion, **usual)


def drawn(*workers):
    return [" " * depth + each.name for depth, each in as_tree(list(workers))]


def test_recruits_follow_their_master():
    workers = listed("a", "b"), listed("b", "d", promoted=True), listed("c"), listed("d", promoted=True)
    assert drawn(*workers) == ["c", "d", " b", "  a"]


def test_nobody_is_left_out_for_naming_a_master_that_is_not_listed_or_is_below_it():
    workers = listed("a", "absent"), listed("b", "c", promoted=True), listed("c", "b", promoted=True)
    assert sorted(drawn(*workers)) == ["a", "b", "c"]
