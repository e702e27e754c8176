"""DAGMan's rules for a node: what follows its PRE script, its jobs and its POST script."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from idlegrid_model.nodes import Node
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import Result

NOT_RUN = -1
UNREADABLE = -1001
REMOVED = -1002
"""DAGMan's statuses for what has no exit code. The last also stands for the failures that HTCondor holds a job for."""


class Stage(StrEnum):
    PRE = "pre"
    JOB = "job"
    """The jobs of its submit description, or the nodes of its sub-DAG."""

    POST = "post"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class DagStatus(IntEnum):
    """$(DAG_STATUS)"""

    OK = 0
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4


class Decision(NamedTuple):
    stage: Stage
    is_retry: bool = False
    abort: int | None = None
    """The node stops its DAG, with this as the DAG's status."""


def first_stage(node: Node) -> Stage:
    if node.done:
        return Stage.SUCCEEDED
    return Stage.JOB if node.pre is None else Stage.PRE


def decide(node: Node, ended: Stage, status: int, retry: int) -> Decision:
    """A stage has ended with this status, in the try that came after `retry` others."""
    if ended is Stage.PRE and status == node.pre_skip:
        return Decision(Stage.SUCCEEDED)
    if ended is Stage.JOB and node.post is not None:
        return Decision(Stage.POST)
    abort = None
    if status == node.abort_on:
        abort = status if node.abort_return is None else node.abort_return
    if status == 0 and ended is Stage.PRE:
        return Decision(Stage.JOB if abort is None else Stage.CANCELLED, abort=abort)
    if status == 0:
        return Decision(Stage.SUCCEEDED, abort=abort)
    if abort is None and retry < node.retries and status != node.unless_exit:
        return Decision(first_stage(node), is_retry=True)
    return Decision(Stage.FAILED, abort=abort)


def status_of(result: Result) -> int:
    if result.outcome is Outcome.SUCCEEDED:
        return 0
    if result.reason is Reason.SIGNAL and result.signal:
        return -result.signal
    return result.exit_code if result.reason is Reason.EXIT_CODE and result.exit_code else REMOVED
