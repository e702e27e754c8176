"""What every service's process tells the others about itself."""

from idlegrid_model.formats import StoreStatus
from idlegrid_model.messages import Message
from idlegrid_model.timing import TICK


class Presence(Message, kw_only=True):
    """Sent on change, on every tick and when asked."""

    lifetime = TICK

    service: str
    instance: str
    """The host and port of the process, which a restart leaves the same."""

    version: str
    name: str = ""
    """A warehouse's. Processes with one name share their files."""

    public_url: str = ""
    internal_url: str = ""
    waiting_for: list[str] = []
    """Why it is not ready."""

    stores: list[StoreStatus] = []
    leaving: bool = False


class WhoIsThere(Message):
    """Asks every process to send its Presence now."""

    lifetime = TICK


class Migrate(Message):
    """An operator allows this process to apply the migrations of this store that cannot be undone."""

    lifetime = TICK

    instance: str
    store: str
