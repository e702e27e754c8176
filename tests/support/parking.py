"""Puts messages on a grid's broker, and takes them off."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aio_pika

from idlegrid_runtime.topology import DEAD_EXCHANGE, PARKED_QUEUE


def on_broker(grid, use):
    async def run():
        async with await aio_pika.connect(grid.backends.amqp_url) as connection:
            return await use(await connection.channel())

    # Playwright has an event loop in this thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


def send(grid, exchange, key, bodies, **properties):
    async def use(channel):
        target = await channel.get_exchange(exchange)
        await asyncio.gather(*(target.publish(aio_pika.Message(body, **properties), key) for body in bodies))

    on_broker(grid, use)


def park_numbers(grid, count, queue):
    bodies = [b"%d" % number for number in range(count)]
    send(grid, DEAD_EXCHANGE, "kept.parked", bodies, headers={"parked-queue": queue, "own": "kept"})


def take_all(grid, name):
    async def use(channel):
        queue, found = await channel.declare_queue(name, durable=True), []
        while message := await queue.get(no_ack=True, fail=False):
            found.append(message)
        return found

    return on_broker(grid, use)


def depth(client):
    return next(queue.messages for queue in client.admin.queues() if queue.name == PARKED_QUEUE)
