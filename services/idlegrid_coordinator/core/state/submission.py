"""An application as it was submitted, and what its idempotency key was used for."""

from datetime import datetime

from msgspec import Struct

from idlegrid_model.modules import Module
from idlegrid_model.signatures import Signed
from idlegrid_model.spec import Workflow
from idlegrid_model.visits import NewVisit


class Submission(Struct, omit_defaults=True):
    owner: str
    key: str
    submitted: datetime
    workflow: Workflow
    modules: dict[str, Module]
    sequence: int
    """The partition's assignment sequence at the time: news of any assignment up to it is another grid's."""

    signed: Signed | None = None
    visit: NewVisit | None = None
    charged_to: int | None = None
    """The application under which the ledger has its attempts, if that is another."""


class Receipt(Struct):
    """What an idempotency key was first used for."""

    application: int
    fingerprint: str
    deleted: bool = False
