import pytest

from idlegrid_model.errors import NotFoundError
from idlegrid_model.messages import Consumption
from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.tokens import Caller, Role
from idlegrid_scheduler.why.job import explain_shapes
from idlegrid_scheduler.why.worker import explain_worker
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
            'a number of MiB, but it is compared with the string "8GB"',
        ),
        ({"requirements": "Site == 7"}, "requirements", 'Site is a string, such as "north"'),
        ({"requirements": "Site == north"}, "requirements", 'if it is text, write "north"'),
        ({"requirements": 'Site == "east"'}, "requirements", 'Site on offer is "north" or "south"'),
        ({"requirements": 'stringListMember("east", Site)'}, "requirements", 'Site on offer is "north" or "south"'),
        ({"requirements": "20000 <= TARGET.Memory"}, "requirements", "the most Memory on offer is 16384 (16 GiB"),
        ({"requirements": 'regexp("(", Name)'}, "requirements", '"(" is not a regular expression'),
        ({"requirements": '"Memory > 1"'}, "requirements", "double quotes, which make it a string"),
        ({"requirements": 'Group == "lab"'}, "requirements", "did you mean WorkerGroup?"),
        ({"requirements": 'Site == "north"', "attr": (("Site", "1"),)}, "requirements", "write TARGET.Site"),
        ({"memory": 8 * GIB, "requirements": "Gpus > 0"}, "memory", "the most memory on offer is 4 GiB"),
    ],
)
def test_what_can_never_run_is_told_what_would_help(lab, shape, reason, words):
    why = lab.why(jobs(1, **shape))
    assert (why.reason, why.never) == (reason, True)
    assert words in why.message


@pytest.mark.parametrize(
    ("shape", "doubt"),
    [
        ({"rank": "Memroy"}, "rank: no worker has an attribute Memroy; did you mean Memory?"),
        ({"rank": "Site"}, 'rank: it is "north", which is not a number and so counts as 0'),
        ({"requirements": 'Sitte =!= "x"'}, "requirements: no worker has an attribute Sitte; did you mean Site?"),
        ({"requirements": "Quirky =!= true", "rank": "-LoadAvg"}, None),
    ],
)
def test_a_likely_mistake_is_pointed_out_though_the_job_can_run(lab, shape, doubt):
    (why,) = explain_shapes(lab.pool, [jobs(1, **shape).shape], 0, brief=True)
    assert (why.never, why.doubts) == (False, [doubt] if doubt else [])


@pytest.mark.parametrize(
    ("attr", "words"),
    [
        ({"Requirements": 'Project == "x"'}, "it is undefined: there is no attribute Project"),
        ({"Requirements": 'RequestCpus > "2"'}, "it is an error"),
        (
            {"Requirements": "a0 > 0", "a30": "size(Owner)"} | {f"a{n}": f"a{n + 1} + a{n + 1}" for n in range(30)},
            "of desk take too long",
        ),
    ],
)
def test_a_workers_faulty_requirements_are_explained(market, attr, words):
    market.offer("desk", attr=attr)
    assert words in market.why(jobs(1)).message


@pytest.mark.parametrize(
    ("group", "user", "words", "never"),
    [
        ({"disk": GIB}, {}, "it is capped in the group lab", True),
        ({"allowed": ["a", "b"]}, {}, "only users in a or b are allowed", True),
        ({"hours": "never"}, {}, "outside its hours", True),
        ({"hours": "sun 03:00-03:01"}, {}, "it opens on Sunday", False),
        ({}, {"max_running": 0}, "the limit of 0 running jobs", True),
    ],
)
def test_an_administrators_rule_is_named(market, group, user, words, never):
    market.rules(groups={"lab": GroupPolicy(**group)}, users={"researcher": UserPolicy(**user)})
    market.offer("desk", group="lab")
    (why,) = explain_shapes(market.pool, [jobs(1, disk=2 * GIB).shape], 0, brief=True)
    assert (words in why.message, why.never) == (True, never)


def test_an_answer_stays_small_however_long_the_requirements(lab):
    why = lab.why(jobs(1, requirements=" && ".join(f"(Nothing{n} > {n} || Less{n})" for n in range(500))))
    assert len(why.clauses) == 41
    assert sum(each.hint is not None for each in why.clauses) == 4
    assert len(lab.why(jobs(1, requirements=" || ".join(f"Cpus == {n}" for n in range(9, 500)))).message) < 400


def test_a_job_that_waits_for_anothers_hold_is_told_of_timeouts(market):
    market.offer("a", cpus=4, loads=[load(left=600), load(left=600)])
    market.demand(large := jobs(1, cpus=4))
    market.round()
    market.demand(large, small := jobs(1, owner="other"))
    market.round()
    assert (market.why(small).reason, "--timeout" in market.why(small).message) == ("reserved", True)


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
    assert why.message == "no worker that could run it (gpu) takes jobs now: 1 is offline"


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


def test_needs_that_no_one_worker_meets_together_are_told_with_the_workers_that_come_closest(market):
    market.offer("small", memory=GIB, attr={"Site": '"lab"'})
    market.offer("large", memory=8 * GIB)
    assert market.why(jobs(1, memory=2 * GIB, requirements='Site == "lab"')).message.endswith(
        "it asks for 2 GiB, and the most memory on offer is 1 GiB (counting only small, where its other needs are met)"
    )
