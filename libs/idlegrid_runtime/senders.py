"""Which service a message is from, and whether that service may send it.

A service whose user on the broker is GRID-SERVICE takes it that each of the others has such a user too. It then signs
its messages with the property `user_id`, which the broker refuses unless it is true, and believes only that. Under any
other name all the services may share one user, and nothing tells them apart.
"""

from aio_pika.abc import AbstractIncomingMessage

from idlegrid_model import privileges
from idlegrid_model.messages import Message
from idlegrid_model.privileges import PRIVILEGES, user_name
from idlegrid_model.routes import Route
from idlegrid_runtime import topology


class Senders:
    def __init__(self, user: str, service: str) -> None:
        self._service = service
        grid = user.removesuffix(user_name("", service))
        self.are_apart = service in PRIVILEGES and grid != user
        self.user_id = user if self.are_apart else None
        self._services: dict[str | None, str] = {user_name(grid, each): each for each in PRIVILEGES}

    @property
    def declares(self) -> bool:
        """Whether this service declares the shared queues, or waits for another to."""
        return not self.are_apart or self._service == privileges.DECLARER

    def check_own(self, route: Route, message: Message) -> None:
        """Even under one user for all, so that a gap in the table shows in every grid."""
        service, kind = self._service, type(message).__name__
        if service in PRIVILEGES and not (
            privileges.may_send(service, kind)
            and privileges.may_address(service, route.recipient)
            and privileges.may_say(service, message)
        ):
            raise RuntimeError(f"idlegrid_model.privileges does not let the {service} send {kind} to {route.recipient}")

    def may_send(self, incoming: AbstractIncomingMessage) -> bool:
        """By its envelope."""
        if not self.are_apart:
            return True
        # An answer that was directed to an inbox would arrive there in this service's name.
        is_direct = not incoming.reply_to or incoming.reply_to.startswith(topology.REPLY_QUEUE)
        return is_direct and privileges.may_send(self._services.get(incoming.user_id), incoming.type)

    def may_say(self, incoming: AbstractIncomingMessage, message: Message) -> bool:
        return not self.are_apart or privileges.may_say(self._services.get(incoming.user_id), message)

    def may_answer(self, reply: AbstractIncomingMessage, asked: Route) -> bool:
        return not self.are_apart or self._services.get(reply.user_id, "") == privileges.reader_of(asked.recipient)

    def may_park(self, parked: AbstractIncomingMessage, queue: str | None) -> bool:
        """Any service can park anything, and a replay goes out in the api's name. So only a queue's reader counts."""
        if not self.are_apart:
            return True
        parker = self._services.get(parked.user_id, "")
        reader = privileges.reader_of((queue or "").removeprefix(f"{topology.EXCHANGE}."))
        return privileges.is_trusted(parker) or parker == reader
