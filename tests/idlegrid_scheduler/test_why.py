import pytest

from idlegrid_model.errors import NotFoundError
from idlegrid_model.messages import Consumption
from idlegrid_model.policies import UserPolicy
from idlegrid_model.tokens import Caller, Role
from idlegrid_scheduler.why_worker import explain_worker
from tests.support.market import GIB, jobs, load
from tests.support.sim import USER


@pytest.fixture
def lab(market):
    market.offer("big", cpus=8, memory=16 * GIB, attributes={"Site": "north"}, readings={"LoadAvg": 3.0})
    market.offer("gpu", gpus=1, attributes={"Site": "south"}, readings={"LoadAvg": 2.0})
    return market


@pytest.mark.parametrize(
    ("shape", "reason", "words"),
    [
        ({"memory": 64 * GIB}, "memory", "the most memory on offer is 16 GiB"),
        ({"cpus": 9}, "cpus", "the most on one worker is 8"),
        ({"gpus": 2}, "gpus", "the most on one worker is 1"),
        ({"platforms": ("windows-x86_64",)}, "platform", "the workers are linux-x86_64"),
        ({"requirements": "Memroy > 1"}, "requirements", "no worker has an attribute Memroy; did you mean Memory?"),
        ({"requirements": "MY.Projekt == 1", "attr": (("Project", "1"),)}, "requirements", "did you mean Project?"),
        (
            {"requirements": 'Memory > "8GB"'},
            "requirements",
            'a number of MB, but it is compared with the string "8GB"',
        ),
        ({"requirements": "Site == 7"}, "requirements", 'Site is a string, such as "north"'),
        ({"requirements": "Site == north"}, "requirements", 'if it is text, write "north"'),
        ({"requirements": 'Site == "east"'}, "requirements", 'Site on offer is "north" or "south"'),
        ({"requirements": "20000 <= TARGET.Memory"}, "requirements", "the most Memory on offer is 16384 (16 GiB"),
        ({"memory": 8 * GIB, "requirements": "Gpus > 0"}, "memory", "the most memory on offer is 4 GiB"),
    ],
)
def test_what_can_never_run_is_told_what_would_help(lab, shape, reason, words):
    why = lab.why(jobs(1, **shape))
    assert (why.reason, why.never) == (reason, True)
    assert words in why.message


def test_each_clause_has_the_number_of_workers_that_pass_it(lab):
    why = lab.why(jobs(1, requirements='OpSys == "LINUX" && (Gpus > 0 && Cpus > 8)'))
    assert [(each.expression, each.matching_workers) for each in why.clauses] == [
        ("TARGET.Cpus >= MY.RequestCpus", 2),
        ('OpSys == "LINUX"', 2),
        ("Gpus > 0", 1),
        ("Cpus > 8", 0),
    ]


def test_a_machines_refusal_is_named_and_is_for_ever_only_if_nothing_in_it_changes(market):
    attr = {"Requirements": 'Owner != "outsider" && Idle', "Idle": "KeyboardIdle > 900"}
    market.offer("desk", attr=attr, readings={"KeyboardIdle": 3})
    now, ever = market.why(jobs(1)), market.why(jobs(1, owner="outsider"))
    assert [(why.reason, why.never) for why in (now, ever)] == [("refused", False), ("refused", True)]
    assert [(each.expression, each.names) for each in ever.refusals] == [
        ('Owner != "outsider"', ["desk"]),
        ("Idle", ["desk"]),
    ]


def test_not_now_is_told_from_never(lab):
    assert not lab.why(jobs(1, requirements="LoadAvg < 1")).never
    lab.leave("gpu")
    why = lab.why(jobs(1, gpus=1))
    assert (why.reason, why.never, why.clauses[1].matching_workers) == ("unavailable", False, 0)
    assert "only gpu could run it" in why.message


def test_an_empty_grid_is_not_never(market):
    assert (market.why(jobs(1)).reason, market.why(jobs(1)).never) == ("no-workers", False)


def test_on_a_full_grid_each_job_hears_what_is_ahead_of_it(market):
    market.rules(users={"capped": UserPolicy(max_running=1)})
    market.offer("a", cpus=4, loads=[load(owner="hog")] * 3 + [load(owner="capped")], attr={"Rank": "JobPrio >= 0"})
    queued = {
        "fair-share": jobs(9, owner="hog"),
        "busy": jobs(9, priority=1),
        "priority": jobs(9),
        "preference": jobs(9, priority=-1),
        "user-limit": jobs(9, owner="capped"),
    }
    market.demand(*queued.values(), users=[Consumption("capped", 1, 0)])
    market.round()
    assert [market.why(each).reason for each in queued.values()] == list(queued)
    market.offer("a", cpus=4, loads=[load(owner="hog")] * 2 + [load(owner="capped")], attr={"Rank": "JobPrio >= 0"})
    assert (market.round(), market.proposals[0].shape) == ([("a", 1)], queued["busy"].shape)


def test_a_costly_expression_is_refused_and_holds_nobody_up(market):
    for number in range(300):
        market.offer(f"w{number}", cpus=1)
    doubling = tuple((f"a{n}", f"a{n + 1} + a{n + 1}") for n in range(30))
    costly = jobs(1, owner="abe", requirements="a0 > 0", attr=(*doubling, ("a30", "size(Name)")))
    market.demand(costly, jobs(1))
    market.round()
    assert (market.placed(), market.why(costly).never) == ({("researcher", "w0"): 1}, True)


def test_an_idle_worker_says_why_and_shows_nobody_another_users_requirements(market):
    def why(caller=USER):
        market.round()
        return explain_worker(market.pool, "a", caller, 0)

    market.offer("a", cpus=4, loads=[load()], attr={"Requirements": "RequestMemory < 100"})
    assert why().reason == "no-jobs"
    market.demand(refused := jobs(5, memory=GIB))
    assert (why().reason, [(each.expression, each.count) for each in why().refusals]) == (
        "refused",
        [("RequestMemory < 100", 5)],
    )
    market.demand(refused, jobs(2, requirements="Secret"))
    assert why().message == "of the 7 queued jobs, it refuses 5 and it does not meet the requirements of 2"
    assert ([each.expression for each in why().clauses], why(Caller("other", Role.USER)).clauses) == (["Secret"], [])
    market.demand(large := jobs(1, cpus=4))
    assert (why().reason, market.why(large).reason) == ("gathering", "gathering")
    with pytest.raises(NotFoundError, match="no worker 'b'"):
        explain_worker(market.pool, "b", USER, 0)
