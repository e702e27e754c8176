"""Signed URLs, asked for when they are needed; those needed at the same moment share a request."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.passes import subject
from idlegrid_model.protocol import Purpose, SignUrls, Urls
from idlegrid_worker.connection.passes import Passes
from idlegrid_worker.errors import machine_fault
from idlegrid_worker.tasks import pauses

_PATIENCE = 5.0


class _Question(NamedTuple):
    frame: SignUrls
    answer: asyncio.Future[Urls | None]


class SignedUrls:
    def __init__(self, send: Callable[[SignUrls], None], resolve: Callable[[str], str], passes: Passes) -> None:
        self._passes = passes
        self._send = send
        self._resolve = resolve
        self._number = 0
        self._unsent: dict[str, _Question] = {}
        self._open: dict[int, _Question] = {}
        self._connected = asyncio.Event()

    async def sign(self, owner: str, purpose: Purpose, name: str) -> list[str]:
        """A URL at each warehouse. Waits for as long as the gateway is away, or knows no warehouse.

        Raises JobError if the gateway refuses, so that the job runs elsewhere.
        """
        waits = pauses(0.1, 3)
        while True:
            await self._connected.wait()
            urls = await asyncio.shield(self._ask(owner, purpose, name))
            if urls is not None and (addresses := urls.addresses(purpose, name)):
                return list(map(self._resolve, addresses))
            if urls is not None and purpose != "logs" and name in urls.refused.get(purpose, ()):
                raise machine_fault(f"the grid does not honour this worker's pass for {purpose}")
            await asyncio.sleep(next(waits))

    def on_urls(self, urls: Urls) -> None:
        self._answer(urls.request, urls)

    def on_welcome(self) -> None:
        self._connected.set()

    def on_disconnect(self) -> None:
        self._connected.clear()
        for number in list(self._open):
            self._answer(number, None)

    def _ask(self, owner: str, purpose: Purpose, name: str) -> asyncio.Future[Urls | None]:
        question = self._unsent.get(owner)
        if question is None or len(getattr(question.frame, purpose)) == MAX_HASHES_PER_REQUEST:
            loop = asyncio.get_running_loop()
            self._number += 1
            question = _Question(SignUrls(request=self._number, owner=owner), loop.create_future())
            self._unsent[owner] = self._open[self._number] = question
            loop.call_soon(self._dispatch, question.frame)
            timer = loop.call_later(_PATIENCE, self._answer, self._number, None)
            question.answer.add_done_callback(lambda _: timer.cancel())
        getattr(question.frame, purpose).append(name)
        needed = subject(owner, purpose, name)
        question.frame.passes[needed] = self._passes.find(needed)
        return question.answer

    def _dispatch(self, frame: SignUrls) -> None:
        self._unsent.pop(frame.owner, None)
        self._send(frame)

    def _answer(self, number: int, urls: Urls | None) -> None:
        with contextlib.suppress(KeyError):
            self._open.pop(number).answer.set_result(urls)
