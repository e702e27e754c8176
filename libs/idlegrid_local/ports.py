"""Finding and probing TCP ports."""

import random
import socket
from collections.abc import Collection, Iterable

from idlegrid_model.errors import UnavailableError

LOOPBACK = "127.0.0.1"

# Below the range from which systems number outgoing connections, so none of those takes a port while a grid is down.
_CANDIDATES = range(15_000, 32_000)


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def try_listening(host: str, port: int) -> None:
    """Raise the OSError that a server would meet there."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    socket.create_server((host, port), family=family).close()


def is_free(host: str, port: int) -> bool:
    try:
        try_listening(host, port)
    except OSError:
        return False
    return True


def accepts(host: str, port: int, timeout: float = 1.0) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError:
        return False
    return True


def candidates() -> Iterable[int]:
    return random.SystemRandom().sample(_CANDIDATES, 500)


def pick_ports(names: Iterable[str], avoid: Collection[int] = ()) -> dict[str, int]:
    free = (port for port in candidates() if port not in avoid and is_free(LOOPBACK, port))
    picked = {name: next(free, 0) for name in names}
    if not all(picked.values()):
        raise UnavailableError(f"found no free port on {LOOPBACK} from {_CANDIDATES.start} to {_CANDIDATES.stop}")
    return picked
