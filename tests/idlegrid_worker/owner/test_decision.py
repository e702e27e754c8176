"""What becomes of jobs, as lists of things that the owner does."""

import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.limits import GIB
from idlegrid_model.protocol import Ad
from idlegrid_worker.owner.decision import SHORTEST_SUSPENSION, Memory, Moment, decide
from idlegrid_worker.owner.formulas import bind
from idlegrid_worker.owner.policy import PRESETS, load_policy
from idlegrid_worker.owner.rules import Observed, plain_rules
from idlegrid_worker.owner.stance import Jobs

MINUTE = 60
MONDAY_NOON = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()
DESKTOP = PRESETS["desktop"]


class Pc:
    """It looks once a second, and takes a job whenever it may."""

    def __init__(self, policy=DESKTOP, idle=3600.0, **attr):
        self.ad = Ad(name="pc", platform="linux-x86_64", version="0", cpus=2, memory=GIB, has_bash=True, attr=attr)
        self.policy, self.rules = policy, bind(policy, self.ad) if policy.formulas else plain_rules(policy)
        self.now, self.input_at, self.paused, self.jobs, self.evictions = 0.0, -idle, False, 0, []
        self.observed, self._memory = Observed(), Memory()

    def look(self, after=0.0, **observed):
        self.now += after
        self.observed = self.observed._replace(**observed, idle=self.now - self.input_at)
        moment = Moment(self.observed, self.now, MONDAY_NOON + self.now, self.paused, self.jobs)
        self.decision = decide(self.policy, self.rules, self._memory, moment)
        stance, self._memory = self.decision.stance, self.decision.memory
        if stance.eviction and self.jobs:
            self.evictions.append(stance.eviction.reason)
        self.jobs = 0 if stance.eviction else self.jobs if stance.withheld else 1
        return "no job" if not self.jobs else "suspended" if stance.jobs is Jobs.SUSPEND else "running"

    def touch(self, after=0.2):
        self.input_at = self.now
        return self.look(after)

    def seconds_until(self, state, **observed):
        return next((second for second in range(1, 30_000) if self.look(1, **observed) == state), math.inf)

    @property
    def why(self):
        return self.decision.objection.message


def working(policy=DESKTOP, **options):
    pc = Pc(policy, **options)
    assert [pc.look(), pc.look(1)] == ["running"] * 2
    return pc


def test_a_desktop_takes_jobs_after_fifteen_idle_minutes():
    pc = Pc(idle=MINUTE)
    assert (pc.look(), pc.decision.stance.withheld.state) == ("no job", "owner")
    assert pc.decision.objection == ("the keyboard and mouse have not been idle for 15m", 14 * MINUTE)
    assert pc.seconds_until("running") == 14 * MINUTE


def test_input_suspends_jobs_and_five_idle_minutes_resume_them_but_bring_no_more():
    pc = working()
    assert pc.touch(0) == "suspended"
    assert pc.seconds_until("running") == 5 * MINUTE
    assert pc.decision.stance.withheld and not pc.evictions


def test_input_is_noticed_however_late_the_look_comes():
    assert working().touch(after=7) == "suspended"


def test_jobs_are_evicted_after_ten_minutes_of_suspension():
    pc = working()
    assert [pc.touch(0), *(pc.touch(MINUTE) for _ in range(10))] == ["suspended"] * 10 + ["no job"]
    assert pc.evictions == ["owner-returned"]


def test_each_suspension_has_its_own_ten_minutes():
    pc = working()
    for _ in range(4):
        assert (pc.touch(0), pc.seconds_until("running")) == ("suspended", 5 * MINUTE)


@pytest.mark.parametrize(
    ("disturbed", "words", "seconds_to_resume"),
    [
        ({"load": 0.6}, "CPU load has not stayed under 0.5", 30),
        ({"on_battery": True}, "on battery", SHORTEST_SUSPENSION),
        ({"fault": "the x11 probe fails"}, "counts as in use, since the x11 probe fails", SHORTEST_SUSPENSION),
    ],
)
def test_load_battery_and_blindness_suspend_jobs_and_keep_new_ones_away(disturbed, words, seconds_to_resume):
    assert Pc().look(**disturbed) == "no job"
    pc = working()
    assert pc.look(0.2, **disturbed) == "suspended" and words in pc.why
    assert pc.seconds_until("running", load=0.5, on_battery=False, fault=None) == seconds_to_resume


@pytest.mark.parametrize("idle", [0, 3600])
def test_a_load_that_comes_and_goes_is_not_news_for_the_grid(idle):
    pc, stances = Pc(idle=idle), set()
    for load in (0.9, 0.1) * 5:
        pc.look(1, load=load)
        stances.add(pc.decision.stance)
    assert len(stances) == 1


def test_a_dedicated_machine_minds_only_its_switch():
    pc = working(PRESETS["dedicated"])
    assert [pc.touch(), pc.look(1, load=8.0, on_battery=True)] == ["running"] * 2
    pc.paused = True
    assert (pc.look(), pc.decision.stance.withheld.state, pc.evictions) == ("no job", "paused", ["worker-paused"])
    pc.paused = False
    assert pc.look() == "running"


def test_jobs_leave_when_the_hours_end_in_the_owner_s_time_zone(policy_file):
    pc = working(load_policy(policy_file("hours: sun-thu 18:00-08:00", "time_zone: America/New_York")))
    assert pc.seconds_until("no job") == 60 * MINUTE - 1
    assert (pc.evictions, pc.decision.objection.wait) == (["outside-hours"], 10 * 60 * MINUTE)
    assert [pc.look(10 * 60 * MINUTE - 1), pc.look(1)] == ["no job", "running"]


def test_a_policy_as_htcondor_would_have_it(policy_file):
    text = """
        KeyboardBusy = (KeyboardIdle < $(MINUTE))
        START    = KeyboardIdle > 20 * $(MINUTE) && LoadAvg <= 0.3
        SUSPEND  = $(KeyboardBusy) || LoadAvg > 1
        CONTINUE = KeyboardIdle > 2 * $(MINUTE)
        PREEMPT  = Activity == "Suspended" && \\
                   $(ActivityTimer) > 5 * $(MINUTE)
    """
    pc = Pc(load_policy(policy_file(text)), idle=0)
    assert (pc.look(), pc.why) == ("no job", "in the policy's START, KeyboardIdle > 20 * 60 is false")
    assert pc.seconds_until("running") == 20 * MINUTE + 1
    assert (pc.look(1, load=0.9, on_battery=True), pc.touch(0)) == ("running", "suspended")
    assert pc.seconds_until("running") == 2 * MINUTE + 1
    assert pc.look(1, load=1.5) == "suspended"
    assert (pc.seconds_until("no job"), pc.evictions) == (5 * MINUTE + 1, ["owner-returned"])


def test_one_formula_leaves_the_other_rules_as_they_are(policy_file):
    pc = working(load_policy(policy_file("START = ClockDay == 1 && ClockMin < 13 * 60", "time_zone: UTC")), idle=5)
    assert (pc.touch(0), pc.seconds_until("running")) == ("suspended", 5 * MINUTE)
    assert (pc.look(60 * MINUTE), pc.why) == ("running", "in the policy's START, ClockMin < 13 * 60 is false")


@pytest.mark.parametrize("question", ["START", "SUSPEND", "PREEMPT"])
@pytest.mark.parametrize(("formula", "value"), [("MY.Absent > 1", "undefined"), ("Name > 1", "error")])
def test_a_formula_without_an_answer_favours_the_owner(policy_file, question, formula, value):
    pc = Pc(load_policy(policy_file("base: dedicated", f"{question} = {formula}")))
    assert (pc.look(), pc.why) == ("no job", f"in the policy's {question}, {formula} is {value}")


def test_a_limit_on_running_time_does_not_count_the_time_without_jobs(policy_file):
    pc = Pc(load_policy(policy_file("PREEMPT = ActivityTimer >= 10 * 60")), idle=0)
    assert pc.seconds_until("running") == 15 * MINUTE
    assert pc.seconds_until("no job") == 10 * MINUTE + 1


def test_what_start_asks_of_jobs_becomes_the_worker_s_requirements(policy_file):
    policy = load_policy(policy_file('START = Site == "lab" && (Owner == "admin" || OwnerLoad < 0.1)'))
    pc = working(policy, Site='"lab"', requirements="RequestCpus < 2")
    assert pc.ad.attr["requirements"] == '(RequestCpus < 2) && (Owner == "admin" || OwnerLoad < 0.1)'
    pc.look(1, load=0.31)
    assert pc.rules.published(pc.decision.situation) == {"OwnerLoad": 0.3}


SECONDS = st.sampled_from([0.0, 3.0, 60.0, 900.0])
POLICIES = st.builds(
    lambda start, resume, evict: DESKTOP._replace(start_after=start, resume_after=resume, evict_after=evict),
    SECONDS,
    SECONDS,
    SECONDS,
)
DEEDS = st.sampled_from(["nothing"] * 4 + ["input", "load", "on_battery", "fault", "switch", "job ends"])


@given(POLICIES, st.lists(st.tuples(DEEDS, st.sampled_from([0.2, 1.0, 40.0, 1000.0])), max_size=40))
def test_whatever_happens_the_owner_comes_first_and_jobs_come_back(policy, story):
    pc, state, suspended_at = Pc(policy), "no job", None
    for deed, after in story:
        pc.paused ^= deed == "switch"
        pc.jobs *= deed != "job ends"
        pc.input_at = pc.now + after if deed == "input" else pc.input_at
        before = state if pc.jobs else "no job"
        fault = "unknown" if deed == "fault" else None
        state = pc.look(after, load=float(deed == "load"), on_battery=deed == "on_battery", fault=fault)
        idle, stance = pc.observed.idle, pc.decision.stance
        if deed in ("input", "load", "on_battery", "fault") or pc.paused:
            assert state != "running" and stance.withheld
        if not stance.withheld:
            assert idle >= policy.start_after
        if (before, state) == ("suspended", "running"):
            assert idle >= policy.resume_after and pc.now - suspended_at >= SHORTEST_SUSPENSION
        if before != "no job" and not pc.paused:
            overdue = before == "suspended" and pc.now - suspended_at >= policy.evict_after
            assert (state == "no job") == overdue
        assert state == "no job" or not pc.paused
        suspended_at = suspended_at if before == state else pc.now
    pc.paused = False
    assert [pc.look(1000, load=0.0, on_battery=False, fault=None) for _ in range(2)][-1] == "running"
