import pytest

from idlegrid_coordinator.core.htcondor.dagman import REMOVED, Decision, Stage, decide, first_stage, status_of
from idlegrid_model.nodes import Node, Script
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import Result

SCRIPT = Script(run=["script"])
PRE, JOB, POST, SUCCEEDED, FAILED, CANCELLED = Stage


@pytest.mark.parametrize(
    ("node", "ended", "status", "retry", "decision"),
    [
        (Node(pre=SCRIPT), PRE, 0, 0, Decision(JOB)),
        (Node(pre=SCRIPT, post=SCRIPT), PRE, 1, 0, Decision(FAILED)),
        (Node(pre=SCRIPT, post=SCRIPT, pre_skip=7, abort_on=7, retries=1), PRE, 7, 0, Decision(SUCCEEDED)),
        (Node(pre=SCRIPT, pre_skip=7), JOB, 7, 0, Decision(FAILED)),
        (Node(), JOB, 0, 0, Decision(SUCCEEDED)),
        (Node(), JOB, -9, 0, Decision(FAILED)),
        (Node(post=SCRIPT), JOB, 0, 0, Decision(POST)),
        (Node(post=SCRIPT, abort_on=3, retries=1), JOB, 3, 0, Decision(POST)),
        (Node(post=SCRIPT), POST, 0, 0, Decision(SUCCEEDED)),
        (Node(post=SCRIPT, retries=2), POST, 1, 1, Decision(JOB, is_retry=True)),
        (Node(pre=SCRIPT, retries=2), JOB, 1, 1, Decision(PRE, is_retry=True)),
        (Node(retries=2), JOB, 1, 2, Decision(FAILED)),
        (Node(retries=2, unless_exit=5), JOB, 5, 0, Decision(FAILED)),
        (Node(pre=SCRIPT, retries=2, unless_exit=5), PRE, 5, 0, Decision(FAILED)),
        (Node(retries=2, abort_on=3), JOB, 3, 0, Decision(FAILED, abort=3)),
        (Node(pre=SCRIPT, abort_on=3, abort_return=0), PRE, 3, 0, Decision(FAILED, abort=0)),
        (Node(post=SCRIPT, abort_on=0, abort_return=1), POST, 0, 0, Decision(SUCCEEDED, abort=1)),
        (Node(pre=SCRIPT, abort_on=0), PRE, 0, 0, Decision(CANCELLED, abort=0)),
    ],
)
def test_what_follows_a_stage(node, ended, status, retry, decision):
    assert decide(node, ended, status, retry) == decision


def test_a_node_that_is_done_runs_not_even_its_scripts():
    assert [
        first_stage(Node(pre=pre, done=done)) for pre, done in ((SCRIPT, True), (SCRIPT, False), (None, False))
    ] == [
        SUCCEEDED,
        PRE,
        JOB,
    ]


@pytest.mark.parametrize(
    ("result", "status"),
    [
        (Result(outcome=Outcome.SUCCEEDED, exit_code=4), 0),
        (Result(outcome=Outcome.FAILED, reason=Reason.EXIT_CODE, exit_code=4), 4),
        (Result(outcome=Outcome.FAILED, reason=Reason.SIGNAL, signal=11), -11),
        (Result(outcome=Outcome.FAILED, reason=Reason.TIMEOUT, signal=9), REMOVED),
        (Result(outcome=Outcome.FAILED, reason=Reason.OUTPUT_MISSING, exit_code=0), REMOVED),
        (Result(outcome=Outcome.FAILED, reason=Reason.EXIT_CODE, exit_code=0), REMOVED),
    ],
)
def test_only_a_job_that_succeeded_has_the_status_0(result, status):
    assert status_of(result) == status
