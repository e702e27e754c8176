"""What a node's descriptions and scripts can be told of how its DAG is going."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from idlegrid_model.nodes import Node

Which = Literal["pre", "post"]

# DAGMan leaves a longer list of parents out.
_LONGEST_PARENTS = 2000


class Facts(NamedTuple):
    name: str
    retry: int = 0
    cluster: int = 1
    application: int = 0
    dag_status: int = 0
    failed_count: int = 0
    priority: int = 0
    """Of the node's step."""

    parents: Sequence[str] = ()
    node_count: int = 0
    queued_count: int = 0
    done_count: int = 0
    futile_count: int = 0
    pre_status: int = -1
    job_status: int = 0
    job_count: int = 0
    aborted_count: int = 0
    exit_codes: Mapping[int, int] = MappingProxyType({})
    """How many of its jobs had each."""


def submit_macros(node: Node, facts: Facts) -> dict[str, str]:
    parents = ",".join(node.parents or facts.parents)
    macros = {
        **dict.fromkeys(("JOB", "NODE_NAME"), node.name or facts.name),
        "RETRY": facts.retry,
        "DAG_STATUS": facts.dag_status,
        "FAILED_COUNT": facts.failed_count,
        "DAG_PARENT_NAMES": parents if len(parents) <= _LONGEST_PARENTS else "",
        "DAGManJobId": facts.application,
        **({"priority": facts.priority} if facts.priority else {}),
    }
    return {name: str(value) for name, value in macros.items()}


def script_macros(node: Node, which: Which, facts: Facts) -> dict[str, str]:
    macros: dict[str, object] = {
        **dict.fromkeys(("$JOB", "$NODE"), node.name or facts.name),
        "$RETRY": facts.retry,
        "$MAX_RETRIES": node.retries,
        "$DAGID": facts.application,
        "$DAG_STATUS": facts.dag_status,
        "$NODE_COUNT": facts.node_count,
        "$QUEUED_COUNT": facts.queued_count,
        "$DONE_COUNT": facts.done_count,
        "$FAILED_COUNT": facts.failed_count,
        "$FUTILE_COUNT": facts.futile_count,
    }
    if which == "post":
        cluster, codes = facts.cluster if facts.job_count else -1, sorted(facts.exit_codes.items())
        macros |= {
            "$JOBID": f"{cluster}.{facts.job_count - 1}",
            "$CLUSTERID": cluster,
            "$JOB_COUNT": facts.job_count,
            "$JOB_ABORT_COUNT": facts.aborted_count,
            "$RETURN": facts.job_status,
            "$SUCCESS": facts.job_status == 0,
            "$EXIT_CODES": ",".join(str(code) for code, _ in codes),
            "$EXIT_CODE_COUNTS": ",".join(f"{code}:{jobs}" for code, jobs in codes),
            "$PRE_SCRIPT_RETURN": facts.pre_status,
        }
    return {name: str(value) for name, value in macros.items()}
