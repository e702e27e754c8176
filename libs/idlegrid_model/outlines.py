"""What is left of an application, as its coordinator tells the scheduler's planner, and what the planner answers."""

from msgspec import Struct, field

from idlegrid_model.affinity import LargeFiles
from idlegrid_model.goals import Appraisal, Goal
from idlegrid_model.ids import Target
from idlegrid_model.messages import Message
from idlegrid_model.modules import Module
from idlegrid_model.plans import ApplicationEvent, Cause, Plan
from idlegrid_model.predictions import Paces
from idlegrid_model.requests import Request, SchedulerRequest
from idlegrid_model.service_levels import Amendment
from idlegrid_model.shapes import Shape
from idlegrid_model.spec import Workflow
from idlegrid_model.timing import TICK
from idlegrid_model.tokens import Caller
from idlegrid_model.views import ApplicationStatus


class Edge(Struct, array_like=True):
    part: int
    size: int
    """The bytes that each job gets from that part."""


class Underway(Struct, array_like=True):
    index: int
    worker: str
    age: float


class Part(Struct, omit_defaults=True):
    """The unfinished jobs of one step, which are taken to be alike. The step need not have been unfolded yet."""

    step: str
    shape: int
    """Its place in `Outline.shapes`."""

    seconds: float
    """Of each job, on a worker of speed 1."""

    spans: list[tuple[int, int]]
    """The jobs that have not started: the first index of each stretch, and how many it has."""

    stride: int | None = None
    """From one index to the next, in a sweep."""

    is_guess: bool = False
    is_timed: bool = False
    """Its seconds rest on timings, and so on what a typical worker is."""

    running: list[Underway] = []
    needs: list[Edge] = []
    leader: Edge | None = None
    """The part that it follows item by item."""

    files: LargeFiles = ()
    """Those that exist, and that all of its jobs need."""

    max_running: int | None = None

    @property
    def unstarted(self) -> int:
        return sum(count for _, count in self.spans)

    @property
    def jobs(self) -> int:
        return self.unstarted + len(self.running)

    def job_name(self, index: int) -> str:
        return self.step if self.stride is None else f"{self.step}[{index}]"


class Outline(Struct, omit_defaults=True):
    application: int = 0
    """0 for a workflow that has not been submitted."""

    parts: list[Part] = []
    """Each after those that it needs."""

    shapes: list[Shape] = []
    assumptions: list[str] = []
    paces: Paces = field(default_factory=Paces)
    is_cut: bool = False
    """There are more steps beyond it."""

    beyond: float = 0.0
    """With a goal, about how many CPU seconds those take at speed 1."""

    goal: Goal | None = None


class Outlined(Message):
    """An absolute snapshot of an application that is worth planning. With no parts, it no longer is."""

    lifetime = TICK

    version: tuple[int, int]
    edition: tuple[int, int]
    """The version at which the coordinator last saw cause for a new plan."""

    outline: Outline
    answered: tuple[int, int] = (0, 0)
    """The version of the latest `Planned` that it has heard."""


class OutlineWanted(Message):
    """The scheduler sees cause for a new plan."""

    lifetime = TICK

    application: int


class Planned(Message):
    lifetime = TICK

    application: int
    version: tuple[int, int]
    """Of the outline."""

    scheduler: str
    seconds_left: float
    causes: list[Cause]
    """The scheduler's own."""

    assumptions: list[str]
    is_contested: bool
    """Other applications have jobs queued for its workers, so it will take longer than the plan says."""

    workers: list[tuple[str, float | None, int]]
    """Their names, Mips and CPUs. The predictor would otherwise know only the fastest, and think them typical."""


class Appraise(Message):
    """Asks which groups of workers the outline's goal calls for, and when it would end there at what cost."""

    lifetime = TICK

    version: tuple[int, int]
    outline: Outline


class Appraised(Message):
    lifetime = TICK

    application: int
    version: tuple[int, int]
    scheduler: str
    appraisal: Appraisal
    workers: list[tuple[str, float | None, int]] = []
    """With a fresh choice, a sample of all, as in `Planned`."""

    typical_mips: float | None = None
    """Those of the worker that it took estimates to be for."""


class Amend(Request[ApplicationStatus]):
    caller: Caller
    target: Target
    amendment: Amendment


class OutlineApplication(Request[Outline]):
    caller: Caller
    target: Target


class GetApplicationEvents(Request[list[ApplicationEvent]]):
    caller: Caller
    target: Target


class OutlineWorkflow(Request[Outline]):
    caller: Caller
    workflow: Workflow
    modules: dict[str, Module]


class PlanOutline(SchedulerRequest[Plan]):
    outline: Outline
