"""A flock's bridge as a process. `FlockOrders` says how it is started and stopped."""

import asyncio
import contextlib
import sys
import threading
from functools import partial

import msgspec

from idlegrid_model.bridges import WITHDRAW, BridgeStatus, FlockOrders, Shore
from idlegrid_model.tokens import parse_token
from idlegrid_runtime.logs import configure_logging
from idlegrid_runtime.trust import Trust
from idlegrid_worker import system
from idlegrid_worker.bridge.settings import Settings
from idlegrid_worker.bridge.shell import Bridge
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.signing import sign_here
from idlegrid_worker.lifetime import run_and_exit


def _settings(orders: FlockOrders) -> Settings:
    token = parse_token(orders.home.token)._replace(url=orders.home.url)
    return Settings(
        kind="flock",
        name=orders.name,
        home_id=orders.home_id,
        home_url=orders.home.url,
        home_trust=_trust(orders.home),
        identity=Identity.enrolled(orders.name, token, orders.seed, partial(sign_here, "ad")),
        host_url=orders.host.url,
        host_trust=_trust(orders.host).towards(orders.host.url),
        host_token=parse_token(orders.host.token),
        host_id=orders.host_id,
    )


def _trust(shore: Shore) -> Trust:
    return Trust(parse_token(shore.token).pin, shore.ca_file, shore.plain_http)


def _print(status: BridgeStatus) -> None:
    with contextlib.suppress(OSError):
        sys.stdout.buffer.write(msgspec.json.encode(status) + b"\n")
        sys.stdout.buffer.flush()


def _obey(bridge: Bridge, loop: asyncio.AbstractEventLoop) -> None:
    """In a thread, since not every system's loop can watch a pipe."""
    is_withdrawing = False
    for line in sys.stdin.buffer:
        if line == WITHDRAW:
            is_withdrawing = True
            loop.call_soon_threadsafe(bridge.withdraw)
    if not is_withdrawing:
        loop.call_soon_threadsafe(bridge.leave)


async def _run(orders: FlockOrders) -> None:
    bridge = Bridge(_settings(orders), _print)
    system.on_stop_signal(bridge.leave)
    threading.Thread(target=_obey, args=(bridge, asyncio.get_running_loop()), daemon=True).start()
    await bridge.run()


def main() -> None:
    try:
        orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=FlockOrders)
    except msgspec.DecodeError:
        sys.exit("Error: a gateway starts this program, with its orders on standard input; see `idlegrid flock add`")
    configure_logging("bridge", orders.log_level)
    run_and_exit(_run(orders))


if __name__ == "__main__":
    main()
