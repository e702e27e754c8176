"""A gateway: the real roster and uplink, with pipes in place of WebSockets."""

import asyncio
from contextlib import suppress

import msgspec

from idlegrid_model.protocol import FromWorker, Heartbeat, Inventory, ToWorker, Welcome
from idlegrid_model.timing import SILENCE
from idlegrid_worker_gateway.roster import Peer, Roster
from idlegrid_worker_gateway.uplink import Uplink

_FROM_WORKER, _TO_WORKER = msgspec.json.Decoder(FromWorker), msgspec.json.Decoder(ToWorker)


class _Pipe:
    def __init__(self, world, decoder):
        self.open = True
        self._world, self._decoder = world, decoder
        self._arrived = asyncio.Queue()
        self._busy_until = 0.0

    def send(self, frame):
        """None is the end of the stream."""
        if self.open:
            loop = self._world.loop
            self._busy_until = max(self._busy_until + 1e-9, loop.now + self._world.latency())
            copy = frame and self._decoder.decode(msgspec.json.encode(frame))
            loop.call_outside(self._busy_until - loop.now, self._arrived.put_nowait, copy)

    async def receive(self):
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENCE):
                return await self._arrived.get()


class Socket:
    def __init__(self, world):
        self.up, self.down = _Pipe(world, _FROM_WORKER), _Pipe(world, _TO_WORKER)

    def cut(self, silently=False):
        for pipe in (self.up, self.down):
            if not silently:
                pipe.send(None)
            pipe.open = False


class Gateway:
    def __init__(self, world, process, bus):
        self.process = process
        self._world = world
        self._roster = Roster()
        self._uplink = Uplink(bus, self._roster)
        self.duty = self._uplink.run

    def accept(self):
        socket = Socket(self._world)
        self.process.at_death.append(socket.cut)
        self.process.spawn(self._converse(socket))
        return socket

    async def _converse(self, socket):
        hello = await socket.up.receive()
        if hello and self._roster.join(peer := Peer(hello, socket.down.send, socket.cut)):
            socket.down.send(Welcome())
            self._uplink.wake()
            while frame := await socket.up.receive():
                if self._roster.hear(peer, frame, self._world.wall()):
                    self._uplink.wake()
                if isinstance(frame, Inventory):
                    socket.down.send(Heartbeat())
            self._uplink.leave(peer)
        socket.cut()
