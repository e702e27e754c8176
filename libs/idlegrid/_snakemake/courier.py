"""Takes errands to the grid, and tells of each exactly once, when its files are back. No caller waits for either."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from idlegrid import Grid, GridError, Job, NotFoundError
from idlegrid._files.transfers import upload
from idlegrid._network.connection import route
from idlegrid._snakemake.errands import Ending, Errand
from idlegrid._snakemake.returning import Returner
from idlegrid._snakemake.sending import Packer, Parcel, batches, submission_of
from idlegrid._snakemake.watching import Watcher
from idlegrid._submission.posting import post
from idlegrid_model.views import ApplicationStatus, JobStatus

log = logging.getLogger("idlegrid")

_FETCHERS = 4
_SECONDS_TO_STOP = 10.0


class Courier:
    def __init__(
        self,
        grid: Grid,
        folder: str,
        scratch: Path,
        patience: float,
        on_end: Callable[[Errand, Ending], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        """`on_error` means that it cannot go on."""
        self._connection = grid._connection.patient()
        self._on_end = on_end
        self._on_error = on_error
        self._packer = Packer(folder, scratch, self._connection.token)
        self._returner = Returner(folder, scratch)
        self._watcher = Watcher(self._connection, patience, lambda *ended: self._ended.put(ended), self._fail)
        self._unsent: SimpleQueue[list[Errand]] = SimpleQueue()
        self._ended: SimpleQueue[tuple[Errand, JobStatus]] = SimpleQueue()
        self._posting = threading.Lock()
        self._stopped = False
        # Daemons, since one that waits for the grid to come back must not keep the process alive.
        for work in (self._send, self._watcher.listen, self._watcher.watch, *[self._fetch] * _FETCHERS):
            threading.Thread(target=self._serve, args=[work], daemon=True).start()

    def send(self, errands: list[Errand]) -> None:
        self._unsent.put(errands)

    def stop(self) -> None:
        """Cancels what has not ended."""
        if self._stopped:
            return
        self._stopped = True
        # The locks are kept, so that nothing is submitted or put in place from now on.
        if not self._posting.acquire(timeout=_SECONDS_TO_STOP):
            log.warning("a submit was not answered; `idlegrid status` will show whether it left jobs to cancel")
        self._cancel(self._watcher.stop())
        self._returner.placing.acquire(timeout=_SECONDS_TO_STOP)

    def _cancel(self, applications: list[str]) -> None:
        while applications:
            path = route("applications", applications[-1], "cancel")
            try:
                with suppress(NotFoundError):
                    self._connection.patient(_SECONDS_TO_STOP).call("POST", path, ApplicationStatus)
            except GridError as error:
                log.warning("%s; use `idlegrid cancel` on these applications: %s", error, " ".join(applications))
                return
            applications.pop()

    def _serve(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if not self._stopped:
                self._on_error(error)

    def _send(self) -> None:
        while not self._stopped:
            errands = self._unsent.get()
            with suppress(Empty):
                while True:
                    errands += self._unsent.get_nowait()
            for batch in batches(self._packed(errands)):
                try:
                    self._submit(batch)
                except GridError as error:
                    for parcel in batch:
                        self._fail(parcel.errand, None, str(error))

    def _packed(self, errands: list[Errand]) -> Iterable[Parcel]:
        for errand in errands:
            try:
                yield self._packer.pack(errand)
            except Exception as error:
                self._fail(errand, None, _cause(error))

    def _submit(self, batch: list[Parcel]) -> None:
        submission = submission_of(batch)
        upload(self._connection, submission.contents)
        with self._posting:
            if not self._stopped:
                self._watcher.add(post(self._connection, submission), [parcel.errand for parcel in batch])

    def _fetch(self) -> None:
        while not self._stopped:
            errand, status = self._ended.get()
            try:
                ending = self._returner.bring_back(errand, Job(self._connection, status))
            except Exception as error:
                ending = Ending(status.id, f"Job {status.id} {status.state}, but was not brought back: {_cause(error)}")
            self._tell(errand, ending)

    def _fail(self, errand: Errand, job: str | None, cause: str) -> None:
        self._tell(errand, Ending(job, f"Job {job} was given up: {cause}" if job else f"It was not sent: {cause}"))

    def _tell(self, errand: Errand, ending: Ending) -> None:
        if not self._stopped:
            self._on_end(errand, ending)


def _cause(error: Exception) -> str:
    """Whatever is wrong with one job's files fails that job alone."""
    return str(error) if isinstance(error, GridError | OSError) else repr(error)
