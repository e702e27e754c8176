"""The shell around the bridge's state: it turns frames, answers and timers into events, and does what is decided."""

from collections.abc import Callable

from idlegrid_model.bridges import BridgeStatus
from idlegrid_model.protocol import ToWorker
from idlegrid_worker.bridge.settings import Settings


class Bridge:
    def __init__(
        self,
        settings: Settings,
        on_status: Callable[[BridgeStatus], None] = lambda _: None,
        on_frame: Callable[[ToWorker], None] = lambda _: None,
    ) -> None:
        """`on_frame` sees each frame from the home, after the bridge has."""
        self._settings = settings

    async def run(self) -> None:
        """Until `leave` or `withdraw`. Raises UnauthorizedError if the home refuses the bridge."""
        raise NotImplementedError

    def leave(self) -> None:
        """The jobs go on at the host, for the next bridge of this name."""

    def withdraw(self) -> None:
        """The jobs go back to the home, at no cost to them, and the host is left with nothing."""
