"""The bodies of records that are not simply a piece of state, and the keys by which the shell finds some."""

from msgspec import Struct

from idlegrid_coordinator.core.accounts.account import StoredAccount
from idlegrid_coordinator.core.cache.gates import Miss
from idlegrid_coordinator.core.htcondor.careers import Enlistment
from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import NodeProgress
from idlegrid_coordinator.core.quorum.polls import Vote
from idlegrid_coordinator.core.state.opening import Findings, Opening
from idlegrid_model.files import File
from idlegrid_model.spec import Workflow
from idlegrid_model.states import ApplicationState
from idlegrid_model.views import ApplicationStatus

USAGE_PREFIX = "usage/"


def summary_key(application: int) -> str:
    return f"summary/{application}"


def checkpoint_key(application: int, job: int) -> str:
    return f"checkpoint/{application}/{job}"


class Summary(Struct, omit_defaults=True):
    status: ApplicationStatus
    cancelled: bool = False
    awaited: dict[int, ApplicationState] = {}
    deleted: list[tuple[int, int]] = []
    clusters: int = 0
    account: StoredAccount | None = None


class StoredOpening(Struct):
    step: str
    opening: Opening | None


class StoredFindings(Struct):
    step: str
    findings: Findings | None


class StoredEnlistment(Struct):
    step: str
    enlistment: Enlistment | None


class StoredRound(Struct):
    step: str
    first_job: int
    first_serial: int


class StoredStage(Struct):
    step: str
    stage: Stage
    workflow: Workflow
    size: int
    first_job: int
    first_serial: int


class StoredNode(Struct):
    step: str
    progress: NodeProgress
    has_job: bool


class StoredItem(Struct):
    step: str
    position: int
    files: list[File]


class StoredPage(Struct):
    step: str
    page: int
    data: bytes


class StoredMisses(Struct):
    step: str
    page: int
    misses: dict[int, Miss]


class StoredVotes(Struct):
    step: str
    page: int
    votes: dict[int, list[Vote]]
