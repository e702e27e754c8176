"""As much of RabbitMQ as the grid's topology uses, behind the interface of `idlegrid_runtime.link`."""

import asyncio
import itertools
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime import topology
from tests.simulation.loop import current_process

# Three missed heartbeats.
GIVES_UP_AFTER = 15.0
_CONNECT_TIMEOUT = 10.0


@dataclass(eq=False)
class Letter:
    """A message in one queue. It also serves as what a consumer receives."""

    message: object
    exchange: str
    routing_key: str
    reply_to: str | None
    expires: float
    consumer: object = None
    processed: bool = False

    def __getattr__(self, name):
        return getattr(self.message, name)

    @property
    def delivery_tag(self):
        return id(self)

    async def ack(self, multiple=False):
        self.processed = True
        await self.consumer.link.acknowledge(self, multiple)


@dataclass(eq=False)
class Consumer:
    link: object
    queue: object
    receiver: object
    priority: int
    unacknowledged: list = field(default_factory=list)


class Queue:
    def __init__(self, broker, name, arguments, private):
        self.name, self.private = name, private
        self.consumers = []
        self._broker, self._arguments = broker, arguments
        self._ready = deque()

    async def bind(self, exchange, key):
        self._broker.bindings[exchange][self, key] = None

    def put(self, letter):
        loop = self._broker.world.loop
        letter = replace(
            letter, expires=min(letter.expires, loop.now + self._arguments.get("x-message-ttl", inf) / 1000)
        )
        self._ready.append(letter)
        self.deliver()
        if self._ready and letter.expires < inf:
            loop.call_outside(letter.expires - loop.now, self._expire, letter)

    def deliver(self):
        """A consumer of higher priority takes over once the active one has acknowledged all that it holds."""
        while self._ready and self.consumers:
            consumer = max(self.consumers, key=lambda each: (bool(each.unacknowledged), each.priority))
            letter = self._ready.popleft()
            if letter.expires < self._broker.world.loop.now:
                self._dead_letter(letter)
                continue
            letter = replace(letter, consumer=consumer, processed=self.private)
            if not self.private:
                consumer.unacknowledged.append(letter)
            consumer.link.hand_over(consumer.receiver, letter)

    def remove(self, consumer):
        self.consumers.remove(consumer)
        if self.private:
            self._broker.delete(self)
        elif self._arguments.get("x-delivery-limit") == 0:
            for letter in consumer.unacknowledged:
                self._dead_letter(letter)
        else:
            self._broker.world.seen["redelivered message"] += len(consumer.unacknowledged)
            self._ready.extendleft(reversed(consumer.unacknowledged))
            self.deliver()

    def _expire(self, letter):
        if letter in self._ready:
            self._ready.remove(letter)
            self._dead_letter(letter)

    def _dead_letter(self, letter):
        exchange = self._arguments.get("x-dead-letter-exchange")
        if exchange and self._broker.queues.get(self.name) is self:
            key = self._arguments.get("x-dead-letter-routing-key", letter.routing_key)
            if key.startswith("kept."):
                self._broker.world.note("broker", f"dead-letters {letter.type} from {self.name}")
            self._broker.route(replace(letter, exchange=exchange, routing_key=key, expires=inf))


class Broker:
    def __init__(self, world, unused):
        """The queues that are named in `unused` are not made."""
        self.world = world
        self.down_until = 0.0
        self.queues = {}
        self.bindings = defaultdict(dict)
        self.links = {}
        self._unused = unused
        self._fanouts = set()
        self._names = itertools.count()

    @asynccontextmanager
    async def open_link(self, url, name, on_reply):
        await asyncio.sleep(self.world.latency())
        if self.world.loop.now < self.down_until:
            await asyncio.sleep(min(_CONNECT_TIMEOUT, self.down_until - self.world.loop.now))
            raise UnavailableError("the broker is down")
        if not self.queues:
            await topology.declare_shared(self)
        link = Link(self, f"reply.{next(self._names)}", on_reply)
        self.links[link.reply_queue] = link
        try:
            yield link
        finally:
            link.close()

    async def declare_exchange(self, name, type, **_):
        if type.value == "fanout":
            self._fanouts.add(name)

    async def declare_queue(self, name, *, exclusive, arguments, **_):
        queue = Queue(self, name or f"private.{next(self._names)}", arguments, exclusive)
        return queue if name in self._unused else self.queues.setdefault(queue.name, queue)

    def delete(self, queue):
        del self.queues[queue.name]
        for exchange, bound in self.bindings.items():
            self.bindings[exchange] = {binding: None for binding in bound if binding[0] is not queue}

    def route(self, letter):
        exchange, key = letter.exchange, letter.routing_key
        if exchange:
            bound = self.bindings[exchange]
            queues = [queue for queue, pattern in bound if exchange in self._fanouts or _matches(pattern, key)]
        else:
            queues = [self.queues[key]] if key in self.queues else []
            if link := self.links.get(key):
                link.hand_over(link.on_reply, letter)
        for queue in dict.fromkeys(queues):
            if queue.name in self.queues:
                queue.put(letter)

    def stop(self, seconds, *, wiped):
        self.down_until = self.world.loop.now + seconds
        for link in list(self.links.values()):
            link.close()
        if wiped:
            self.queues.clear()
            self.bindings.clear()

    def give_up_on(self, process):
        for link in [link for link in self.links.values() if link.process is process]:
            link.close()


class Link:
    def __init__(self, broker, reply_queue, on_reply):
        self.reply_queue, self.on_reply = reply_queue, on_reply
        self.process = current_process()
        self._broker, self._world = broker, broker.world
        self._consumers = []
        self._closed = asyncio.Event()
        self._busy_until = 0.0

    async def until_broken(self):
        await self._closed.wait()
        # A process that wakes has time for a little more before it finds out.
        await asyncio.sleep(0.05)
        raise UnavailableError("the connection closed")

    async def publish(self, exchange, key, message):
        await self._before("publish")
        world = self._world
        world.note(self.process.name, f"sends {message.type} to {key}", message.body)
        if message.type == "Unpin":
            world.referee.progress.on_unpin(message.body)
        expires = world.loop.now + (message.expiration or inf)
        letter = Letter(message, exchange, key, message.reply_to and self.reply_queue, expires)
        for delay in world.faults.fates_of_a_message():
            if delay:
                world.loop.call_outside(delay, self._broker.route, letter)
            else:
                self._broker.route(letter)
        await asyncio.sleep(world.latency())

    async def consume(self, plan, receiver, *, prefetch, priority=0):
        await self._before("consume")
        queue = await topology.declare(self._broker, plan)
        self._consumers.append(consumer := Consumer(self, queue, receiver, priority))
        queue.consumers.append(consumer)
        queue.deliver()

    async def acknowledge(self, letter, multiple):
        await self._before("acknowledge")
        held = letter.consumer.unacknowledged
        place = held.index(letter)
        del held[0 if multiple else place : place + 1]

    def hand_over(self, receiver, letter):
        self._busy_until = max(self._busy_until, self._world.loop.now + self._world.latency())
        self.process.call_at(self._busy_until, _finish_at_once, receiver, letter)

    def close(self):
        if not self._closed.is_set():
            self._closed.set()
            del self._broker.links[self.reply_queue]
            for consumer in self._consumers:
                consumer.queue.remove(consumer)

    async def _before(self, effect):
        await self._world.faults.before(effect)
        if self._closed.is_set():
            raise UnavailableError("the grid's message broker is not answering")


def _finish_at_once(receiver, letter):
    """A receiver only puts the letter aside, and a task for each would take a good part of the time."""
    for _ in receiver(letter).__await__():
        raise AssertionError("a receiver waited for something")


@cache
def _matches(pattern, key):
    if pattern.startswith("*."):
        return key.partition(".")[2] == pattern[2:]
    return key.startswith(pattern[:-1]) if pattern.endswith("#") else key == pattern
