"""The messages that get an answer, by direct reply-to. Each names the type of its answer."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import field

from idlegrid_model.bridges import Room
from idlegrid_model.explanations import Explanation
from idlegrid_model.figures import ActiveApplications, Failures, FleetSummary, Timeline
from idlegrid_model.hosted import Hosted, HostedWorkflow, NewHosted
from idlegrid_model.ids import Target
from idlegrid_model.messages import Message, Rules
from idlegrid_model.modules import Module, NewBuild
from idlegrid_model.policies import GroupChange, GroupStatus, UserChange, UserStatus
from idlegrid_model.shapes import Shape
from idlegrid_model.signatures import Signed
from idlegrid_model.spec import Overrides, Workflow
from idlegrid_model.states import Action, JobState
from idlegrid_model.tokens import Caller, TokenInfo
from idlegrid_model.views import (
    ActionResult,
    ApplicationPage,
    ApplicationStatus,
    Deletion,
    JobEvent,
    JobPage,
    JobStatus,
    Retention,
    StepStatus,
    WorkersQuery,
    WorkerStatus,
)
from idlegrid_model.visits import NewVisit

AnswerT = TypeVar("AnswerT")


class Request(Message, Generic[AnswerT]):
    """The broker drops a request once its sender has stopped waiting, so that it takes no effect much later."""


# To a user's partition.


class Submit(Request[ApplicationStatus]):
    caller: Caller
    key: str
    fingerprint: str
    """Of the request's body, to tell a repeat from another request under the same key."""

    workflow: Workflow
    modules: dict[str, Module]
    """What each step's `module` stood for at this moment."""

    lenders: dict[str, str] = {}
    """By hash, who has the files that the caller need not have: a hosted application's."""

    signed: Signed | None = None
    visit: NewVisit | None = None
    """If the workflow only stands for that."""


class FindSubmitted(Request[ApplicationStatus | None]):
    """What a Submit with this key and fingerprint has made, if one was accepted."""

    caller: Caller
    key: str
    fingerprint: str


class Act(Request[ActionResult]):
    caller: Caller
    target: Target
    action: Action
    overrides: Overrides | None = None


class Delete(Request[Deletion]):
    caller: Caller
    target: Target


class GetApplication(Request[ApplicationStatus]):
    caller: Caller
    target: Target


class GetSignature(Request[Signed | None]):
    caller: Caller
    target: Target


class GetSteps(Request[list[StepStatus]]):
    caller: Caller
    target: Target


class GetJob(Request[JobStatus]):
    caller: Caller
    target: Target


class GetEvents(Request[list[JobEvent]]):
    caller: Caller
    target: Target


class ExplainJob(Request[tuple[Explanation, Shape | str | None]]):
    """The rest of the answer is the scheduler's, if it has a queued job's shape, or the name of the job's flock."""

    caller: Caller
    target: Target
    """Of several jobs, the first that has yet to run is explained."""


class ListJobs(Request[JobPage]):
    caller: Caller
    target: Target
    """The first job wanted, or the whole application."""

    limit: int
    state: JobState | None = None
    step: str | None = None
    offset: int = 0
    """How many of the matching jobs to pass over, from the first wanted."""

    brief: bool = False


class GetFailures(Request[Failures]):
    caller: Caller
    target: Target


class GetTimeline(Request[Timeline]):
    caller: Caller
    target: Target
    limit: int


class ListActive(Request[ActiveApplications]):
    caller: Caller
    limit: int


class ListApplications(Request[ApplicationPage]):
    caller: Caller
    limit: int
    start: int | None = None


# To the grid-wide partition.


class AddToken(Request[TokenInfo]):
    digest: str
    info: TokenInfo
    voucher: bytes
    first: bool = False
    """It is refused if the user has a token already."""


class ListTokens(Request[list[TokenInfo]]):
    caller: Caller


class RevokeToken(Request[TokenInfo]):
    caller: Caller
    id: str


class AddBuild(Request[Module]):
    caller: Caller
    new: NewBuild
    at: datetime


class ListModules(Request[list[Module]]):
    caller: Caller
    only_shared: bool = False


class ResolveModules(Request[dict[str, Module]]):
    caller: Caller
    references: list[str]


class RemoveModule(Request[list[Module]]):
    caller: Caller
    reference: str


class AddHosted(Request[Hosted]):
    caller: Caller
    new: NewHosted
    modules: dict[str, Module]
    at: datetime


class ListHosted(Request[list[Hosted]]):
    caller: Caller
    only_shared: bool = False


class GetHosted(Request[HostedWorkflow]):
    caller: Caller
    reference: str
    to_run: bool = False


class RemoveHosted(Request[list[Hosted]]):
    caller: Caller
    reference: str


class DrainWorker(Request[Rules]):
    caller: Caller
    worker: str


class ResumeWorker(Request[Rules]):
    worker: str


class PromoteWorker(Request[Rules]):
    caller: Caller
    worker: str
    recruit: str | None = None
    parent: str | None = None
    """The master that it works for now."""


class DemoteWorker(Request[Rules]):
    worker: str


class SetUser(Request[Rules]):
    name: str
    change: UserChange


class SetGroup(Request[Rules]):
    caller: Caller
    name: str
    change: GroupChange


class RemoveGroup(Request[Rules]):
    name: str


class GetRules(Request[Rules]):
    pass


class GetRetention(Request[Retention]):
    pass


class SetRetention(Request[Retention]):
    retention: Retention


# To the scheduler.


class SchedulerRequest(Request[AnswerT], kw_only=True):
    as_of: Rules | None = None
    """A change that the sender has just made, and that the scheduler may not have heard of yet."""


class ListWorkers(SchedulerRequest[list[WorkerStatus]]):
    query: WorkersQuery = field(default_factory=WorkersQuery)


class SummariseFleet(SchedulerRequest[FleetSummary]):
    pass


class ListUsers(SchedulerRequest[list[UserStatus]]):
    pass


class ListGroups(SchedulerRequest[list[GroupStatus]]):
    pass


class ExplainShapes(SchedulerRequest[list[Explanation]]):
    """They need not be queued."""

    shapes: list[Shape]
    brief: bool = False
    """Leave out the details, and those that are beyond doubt."""


class FindRooms(SchedulerRequest[list[Room]]):
    """For guests of one user, each shape with the asker's key and a count. The first go first."""

    shapes: list[tuple[int, Shape, int]]


class ExplainWorker(SchedulerRequest[Explanation]):
    caller: Caller
    name: str
