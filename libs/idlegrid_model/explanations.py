"""The answer to `why`."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.states import Obstacle


class Clause(Struct, kw_only=True):
    """One of the conditions that a job puts on a worker."""

    expression: str
    matching_workers: Annotated[int, Meta(description="How many connected workers pass it, whatever the others say")]
    hint: Annotated[str, Meta(description="What is wrong with it, or what is on offer")] | None = None


class Refusal(Struct, kw_only=True):
    """One of the conditions that workers put on a job, and that is not met."""

    expression: str
    source: Annotated[str, Meta(description="Who set it, such as a worker's Requirements or a group")]
    count: Annotated[int, Meta(description="How many workers refuse the job, or how many jobs the worker refuses")]
    names: Annotated[list[str], Meta(description="The first few of those workers")] = []
    hint: Annotated[str, Meta(description="What it means, or what is wrong with it")] | None = None


class Explanation(Struct, kw_only=True):
    subject: Annotated[str, Meta(description="The job's id or the worker's name")] = ""
    reason: Obstacle
    message: str
    never: Annotated[bool, Meta(description="No worker that the grid knows could run it, however long it waits")] = (
        False
    )
    workers: Annotated[int, Meta(description="How many are connected")] = 0
    clauses: list[Clause] = []
    refusals: list[Refusal] = []
    doubts: Annotated[list[str], Meta(description="Likely mistakes that do not keep the job from running")] = []
