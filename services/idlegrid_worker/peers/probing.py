"""Tries each address of another worker, to learn at which of them that very worker answers."""

import asyncio
from collections.abc import Iterable

from idlegrid_model.reach import LOWEST_PORT, MAX_ADDRESSES, Address, Probe, read_address
from idlegrid_worker.peers import handshake

PATIENCE = 3.0
_FOR_THE_REST = 0.15
"""Once one address has answered. Those of other networks often swallow what is sent to them."""


def worth_dialling(probe: Probe, own: Iterable[Address]) -> dict[int, str]:
    """By their bits. An address of this machine's own leads to another worker only if that is here too."""
    here = {address.ip for address in own}
    return {
        1 << index: str(address.ip)
        for index, address in enumerate(map(read_address, probe.addresses[:MAX_ADDRESSES]))
        if address and LOWEST_PORT <= probe.port <= 65535
        if probe.same_host or not (address.ip.is_loopback or address.ip in here)
    }


async def reached_by(probe: Probe, own: Iterable[Address]) -> int:
    tries = {asyncio.create_task(_answers(address, probe)): bit for bit, address in worth_dialling(probe, own).items()}
    loop, waiting, reached = asyncio.get_running_loop(), set(tries), 0
    deadline = loop.time() + PATIENCE
    try:
        while waiting and (left := deadline - loop.time()) > 0:
            done, waiting = await asyncio.wait(waiting, timeout=left, return_when=asyncio.FIRST_COMPLETED)
            if answered := sum(tries[task] for task in done if task.result()):
                reached |= answered
                deadline = min(deadline, loop.time() + _FOR_THE_REST)
    finally:
        for task in waiting:
            task.cancel()
    return reached


async def _answers(address: str, probe: Probe) -> bool:
    try:
        (await handshake.call(address, probe.port, probe.password)).close()
    except OSError:
        return False
    return True
