import asyncio

from hypothesis import given
from hypothesis import strategies as st

from idlegrid_runtime.acknowledgements import Acknowledgements


class Channel:
    """As strict as the broker about tags."""

    def __init__(self):
        self.unacknowledged, self.frames = [], 0
        self.acknowledgements = Acknowledgements()

    def deliver(self, tag, expiration=None, reply_to=None):
        self.unacknowledged.append(tag)
        self.acknowledgements.hold(message := Message(self, tag, expiration, reply_to))
        return message


class Message:
    def __init__(self, channel, tag, expiration, reply_to):
        self.channel, self.delivery_tag, self.expiration, self.reply_to = channel, tag, expiration, reply_to
        self.processed = False

    async def ack(self, multiple=False):
        await asyncio.sleep(0)
        place = self.channel.unacknowledged.index(self.delivery_tag)
        del self.channel.unacknowledged[0 if multiple else place : place + 1]
        self.channel.frames += 1
        self.processed = True


async def test_snapshots_ride_with_the_next_request():
    channel = Channel()
    await channel.acknowledgements.settle([channel.deliver(tag, expiration=10) for tag in range(5)])
    assert channel.frames == 0
    await channel.acknowledgements.settle([channel.deliver(5, expiration=10, reply_to="someone")])
    assert (channel.frames, channel.unacknowledged) == (1, [])


async def test_a_snapshot_is_acknowledged_though_nothing_follows_it():
    channel = Channel()
    await channel.acknowledgements.settle([channel.deliver(1, expiration=10)])
    while channel.unacknowledged:
        await channel.acknowledgements.wait(asyncio.Event(), None)
    assert channel.frames == 1


async def test_so_is_one_that_is_handled_while_the_consumer_waits():
    channel, arrived = Channel(), asyncio.Event()
    waiting = asyncio.create_task(channel.acknowledgements.wait(arrived, None))
    await asyncio.sleep(0)
    await channel.acknowledgements.settle([channel.deliver(1, expiration=10)])
    assert channel.unacknowledged == []
    arrived.set()
    await waiting


async def test_snapshots_never_use_up_the_prefetch():
    channel = Channel()
    for tag in range(1000):
        await channel.acknowledgements.settle([channel.deliver(tag, expiration=10)])
        assert len(channel.unacknowledged) < 100


@given(st.permutations(range(12)), st.integers(0, 12), st.sets(st.integers(0, 11)))
def test_just_what_was_handled_is_acknowledged_in_whatever_order(order, count, parked):
    async def handle():
        channel = Channel()
        messages = [channel.deliver(tag) for tag in range(12)]
        for tag in parked:
            await messages[tag].ack()
        await asyncio.gather(*(channel.acknowledgements.settle([messages[tag]]) for tag in order[:count] * 2))
        return channel.unacknowledged

    assert asyncio.run(handle()) == sorted(set(order[count:]) - parked)
