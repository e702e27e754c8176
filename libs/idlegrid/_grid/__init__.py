"""The way in: one grid. Submitting is here, and its other methods are in this package by subject."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Self

from idlegrid._application import Application
from idlegrid._arguments import Moment, StrPath, WorkflowSource
from idlegrid._grid.account import Account
from idlegrid._grid.catalogue import Catalogue
from idlegrid._grid.overview import Overview
from idlegrid._job import Job
from idlegrid._network.access import WORKERS_TOKEN, find_access, save_login
from idlegrid._network.connection import Connection
from idlegrid._plans import Plan, plan_from
from idlegrid._submission import Submission, prepare_command, prepare_workflow
from idlegrid._submission.posting import as_sent, submit
from idlegrid_local.home import default_home
from idlegrid_model import plans
from idlegrid_model.errors import InvalidError, UnauthorizedError
from idlegrid_model.ids import parse_application_id, parse_target
from idlegrid_model.tokens import ConsoleLink, NewConsoleLink, Role
from idlegrid_model.views import ApplicationPage, GridInfo
from idlegrid_workflows.origins import Origin

if TYPE_CHECKING:
    from idlegrid._admin import Admin
    from idlegrid._admin.flocks import Flocks
    from idlegrid._executor import GridExecutor
    from idlegrid._grid.reservations import Reservations
    from idlegrid_model.signatures import Authorities


class Grid(Overview, Catalogue, Account):
    """A client of one grid. Threads may share it. Nothing is sent until it is used.

    Without arguments it uses IDLEGRID_URL and IDLEGRID_TOKEN, or else the grid that was logged in to, or else the
    local grid. With `progress`, long work draws a bar if standard error is a terminal. `tls_ca` is a file of
    authorities to trust besides the system's, and `plain_http` allows http:// to other machines.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        progress: bool = False,
        tls_ca: StrPath | None = None,
        plain_http: bool = False,
    ) -> None:
        self._connection = Connection.to(find_access(url, token, str(tls_ca) if tls_ca else None, plain_http), progress)

    @classmethod
    def local(cls, *, workers: int | None = None, cpus: int | None = None, progress: bool = False) -> Self:
        """The grid on this machine, started first if it is not up. It stays up afterwards."""
        from idlegrid_local.grid import LocalGrid

        access = LocalGrid(default_home()).up(workers=workers, cpus=cpus)
        return cls(access.url, access.token, progress=progress)

    @property
    def url(self) -> str:
        """The address of its API."""
        return self._connection.url

    @property
    def admin(self) -> "Admin":
        """The operator's calls: queues, health, workers, users, groups, retention, warehouses and migrations."""
        from idlegrid._admin import Admin

        return Admin(self._connection)

    @property
    def reservations(self) -> "Reservations":
        """CPUs at an agreed time and price: request, confirm, list, get and cancel."""
        from idlegrid._grid.reservations import Reservations

        return Reservations(self._connection)

    @property
    def flocks(self) -> "Flocks":
        """The other grids that jobs may run in: add, list and remove; and for a host, allow, deny and guests."""
        from idlegrid._admin.flocks import Flocks

        return Flocks(self._connection)

    def info(self) -> GridInfo:
        """Its addresses and version, and who the caller is."""
        return self._connection.get("/info", GridInfo)

    def tls_authority(self) -> str:
        """The certificate of the grid's private authority, as PEM, for curl and browsers."""
        return self._connection.tls_authority()

    def console_link(self, at: int | str | None = None) -> ConsoleLink:
        """Its `url` signs one browser in to the console as you, within two minutes. `at` is an application or a job."""
        request = NewConsoleLink(None if at is None else str(at))
        return self._connection.call("POST", "/console/links", ConsoleLink, request, repeatable=False)

    def login(self) -> GridInfo:
        """Checks the token, then saves it with the URL as the grid to use from now on."""
        info = self.info()
        if info.role == Role.WORKER:
            raise UnauthorizedError(WORKERS_TOKEN)
        save_login(self._connection.access)
        return info

    def submit(self, run: Iterable[object] | None = None, **keys: object) -> Application:
        """One command, or a sweep of it. The keywords are a step's keys, and the options of `submit_workflow`."""
        return self._submit(prepare_command({"run": run, **keys}, progress=self._connection.progress))

    def submit_workflow(
        self,
        workflow: WorkflowSource,
        *,
        set: Mapping[str, object] | None = None,
        name: str | None = None,
        priority: int | None = None,
        after: object = None,
        cache: bool | str | None = None,
        encrypt: bool | None = None,
        sign: bool | None = None,
        reservation: object = None,
        deadline: Moment | None = None,
        budget: float | None = None,
        reserve: bool | None = None,
    ) -> Application:
        """A workflow file, a dict with its keys, or a submit or DAG file. `set` has its parameters or macros."""
        options = {"set": set, "name": name, "priority": priority, "after": after, "cache": cache}
        options |= {"encrypt": encrypt, "sign": sign}
        options |= {"reservation": reservation, "deadline": deadline, "budget": budget, "reserve": reserve}
        return self._submit(prepare_workflow(workflow, options, progress=self._connection.progress))

    def submit_hosted(
        self,
        hosted: str,
        *,
        set: Mapping[str, object] | None = None,
        name: str | None = None,
        priority: int | None = None,
        after: object = None,
        cache: bool | str | None = None,
        reservation: object = None,
        deadline: Moment | None = None,
        budget: float | None = None,
        reserve: bool | None = None,
    ) -> Application:
        """A hosted application, NAME or NAME@VERSION. `set` has values for its parameters, and paths for files."""
        options = {"set": set, "name": name, "priority": priority, "after": after, "cache": cache}
        options |= {"reservation": reservation, "deadline": deadline, "budget": budget, "reserve": reserve}
        return self._submit(self._prepare_hosted(hosted, options, Origin()))

    def executor(self, max_workers: int | None = None, **keys: object) -> "GridExecutor":
        """A `concurrent.futures.Executor` that runs Python functions here. The keywords are a step's keys."""
        from idlegrid._executor import GridExecutor

        return GridExecutor(self._connection, keys | {"max_workers": max_workers})

    def plan(
        self,
        workflow: WorkflowSource,
        *,
        set: Mapping[str, object] | None = None,
        deadline: Moment | None = None,
        budget: float | None = None,
    ) -> Plan:
        """Where and when its jobs would run on the workers that there are now. Nothing is uploaded or run."""
        options = {"set": set, "deadline": deadline, "budget": budget}
        return self._plan(prepare_workflow(workflow, options, progress=self._connection.progress))

    def plan_hosted(
        self,
        hosted: str,
        *,
        set: Mapping[str, object] | None = None,
        deadline: Moment | None = None,
        budget: float | None = None,
    ) -> Plan:
        """As `plan`, for a hosted application."""
        return self._plan(self._prepare_hosted(hosted, {"set": set, "deadline": deadline, "budget": budget}, Origin()))

    def application(self, id: str | int) -> Application:
        """By its id, such as `17`."""
        return Application(self._connection, self._connection.application(parse_application_id(str(id))))

    def applications(self, user: str | None = None) -> Iterator[Application]:
        """The caller's own, newest first. An administrator may name another user."""
        cursor = None
        while True:
            page = self._connection.get("/applications", ApplicationPage, cursor=cursor, user=user)
            yield from (Application(self._connection, status) for status in page.applications)
            if (cursor := page.next_cursor) is None:
                return

    def job(self, id: str) -> Job:
        """By number, `17_3`, or by name, `17:search[3]`."""
        target = parse_target(str(id))
        if target.is_application:
            raise InvalidError(f"{target} is an application's id; its first job is {target}_0")
        return Job(self._connection, self._connection.job(str(target)))

    def signing_authorities(self) -> "Authorities":
        """The certificates that this grid checks signers and machines against."""
        from idlegrid_model.signatures import Authorities

        return self._connection.get("/signing/authorities", Authorities)

    def close(self) -> None:
        """Closes idle connections, and stops serving mounted folders. The grid and its applications go on."""
        self._connection.close()

    def _plan(self, submission: Submission) -> Plan:
        workflow = as_sent(self._connection, submission).workflow
        return plan_from(self._connection.call("POST", "/plans", plans.Plan, workflow))

    def _prepare_hosted(self, hosted: str, options: Mapping[str, object], origin: Origin) -> Submission:
        from idlegrid._submission.hosted import prepare_run

        return prepare_run(self.hosted_application(hosted), options, origin, progress=self._connection.progress)

    def _submit(self, submission: Submission, *, serves: bool = True) -> Application:
        application = Application(self._connection, submit(self._connection, submission))
        application._serve(submission.offers if serves else ())
        return application

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Grid {self.url}>"
