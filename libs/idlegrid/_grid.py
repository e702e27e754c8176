"""The way in: one grid, and everything that is not about a single application."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import msgspec

from idlegrid._access import WORKERS_TOKEN, find_access, save_login
from idlegrid._actions import StrPath, seconds_in
from idlegrid._application import Application
from idlegrid._connection import Connection, named_route, route, with_query
from idlegrid._job import Job
from idlegrid._plans import Plan
from idlegrid._submission import Submission, prepare_command, prepare_workflow
from idlegrid._transfers import upload, while_copying
from idlegrid_local.home import default_home
from idlegrid_model import plans
from idlegrid_model.errors import InvalidError, UnauthorizedError
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import parse_application_id, parse_target
from idlegrid_model.modules import Module, NewBuild, parse_module_reference, parse_new_reference
from idlegrid_model.terminals import printable
from idlegrid_model.tokens import (
    ConsoleLink,
    IssuedToken,
    NewConsoleLink,
    Role,
    TokenInfo,
    looks_like_token,
    pasted_token,
)
from idlegrid_model.views import ApplicationPage, GridInfo, Submitted, WorkerStatus
from idlegrid_workflows.origins import Origin

if TYPE_CHECKING:
    from datetime import datetime, timedelta

    from idlegrid._admin import Admin
    from idlegrid._audit import Time
    from idlegrid._executor import GridExecutor
    from idlegrid._flocks import Flocks
    from idlegrid._identities import Duration
    from idlegrid._reservations import Reservations
    from idlegrid._sharing import Names, SharedWithMe
    from idlegrid._usage import Usage
    from idlegrid_model.figures import ActiveApplications, Activity, FleetSummary
    from idlegrid_model.hosted import Hosted, HostedWorkflow
    from idlegrid_model.prices import PriceList
    from idlegrid_model.quotas import QuotaStatus
    from idlegrid_model.shares import Shared
    from idlegrid_model.signatures import Authorities

    Moment = str | float | datetime | timedelta
    """As typed after --deadline; or seconds from now."""

log = logging.getLogger("idlegrid")


class Grid:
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
        return self._connection.url

    @property
    def admin(self) -> "Admin":
        """The operator's calls: queues, health, workers, users, groups, retention, warehouses and migrations."""
        from idlegrid._admin import Admin

        return Admin(self._connection)

    @property
    def reservations(self) -> "Reservations":
        """CPUs at an agreed time and price: request, confirm, list, get and cancel."""
        from idlegrid._reservations import Reservations

        return Reservations(self._connection)

    @property
    def flocks(self) -> "Flocks":
        """The other grids that jobs may run in: add, list and remove."""
        from idlegrid._flocks import Flocks

        return Flocks(self._connection)

    def info(self) -> GridInfo:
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
        workflow: StrPath | Mapping[str, object],
        *,
        set: Mapping[str, object] | None = None,
        name: str | None = None,
        priority: int | None = None,
        after: object = None,
        cache: bool | str | None = None,
        encrypt: bool | None = None,
        sign: bool | None = None,
        reservation: object = None,
        deadline: "Moment | None" = None,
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
        deadline: "Moment | None" = None,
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
        workflow: StrPath | Mapping[str, object],
        *,
        set: Mapping[str, object] | None = None,
        deadline: "Moment | None" = None,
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
        deadline: "Moment | None" = None,
        budget: float | None = None,
    ) -> Plan:
        """Likewise for a hosted application."""
        return self._plan(self._prepare_hosted(hosted, {"set": set, "deadline": deadline, "budget": budget}, Origin()))

    def application(self, id: str | int) -> Application:
        return Application(self._connection, self._connection.application(parse_application_id(str(id))))

    def applications(self, user: str | None = None) -> Iterator[Application]:
        """The caller's own, newest first. An administrator may name another user."""
        cursor = None
        while True:
            page = self._connection.get("/applications", ApplicationPage, cursor=cursor, user=user)
            yield from (Application(self._connection, status) for status in page.applications)
            if (cursor := page.next_cursor) is None:
                return

    def active_applications(self, limit: int = 100) -> "ActiveApplications":
        """The newest of the caller's, or for an administrator of everyone's, and how many there are."""
        from idlegrid_model.figures import ActiveApplications

        return self._connection.get("/active/applications", ActiveApplications, limit=limit)

    def activity(self, period: "Duration" = "1h") -> "Activity":
        """What the whole grid has queued, run and finished in the last `period`, over time and by user."""
        from idlegrid_model.figures import Activity

        text = period if isinstance(period, str) else f"{seconds_in(period):f}s"
        return self._connection.get("/activity", Activity, period=text)

    def fleet(self) -> "FleetSummary":
        """How many workers, CPUs and running jobs there are in each state."""
        from idlegrid_model.figures import FleetSummary

        return self._connection.get("/fleet", FleetSummary)

    def job(self, id: str) -> Job:
        """By number, `17_3`, or by name, `17:search[3]`."""
        target = parse_target(str(id))
        if target.is_application:
            raise InvalidError(f"{target} is an application's id; its first job is {target}_0")
        return Job(self._connection, self._connection.job(str(target)))

    def workers(
        self,
        constraint: str | None = None,
        *,
        state: str | None = None,
        group: str | None = None,
        name: str | None = None,
        search: str | None = None,
        order: str | None = None,
        offset: int | None = None,
        limit: int | None = None,
        brief: bool = False,
    ) -> list[WorkerStatus]:
        """All, or those that pass the filters. `constraint` is a ClassAd expression; `brief` omits their ads."""
        filters = {"state": state, "group": group, "name": name, "search": search, "offset": offset}
        path = with_query(
            "/workers", constraint=constraint, **filters, order=order, limit=limit, brief="true" if brief else None
        )
        if constraint is None:
            return self._connection.get(path, list[WorkerStatus])
        from idlegrid._constraints import Constraint

        checked = Constraint(constraint)
        found = self._connection.get(path, list[WorkerStatus])
        if not found and not any(filters.values()):
            checked.explain_no_workers(self.workers())
        return found

    def why_worker(self, name: str) -> Explanation:
        """Why it has nothing to do."""
        return self._connection.get(named_route("worker", name, "why"), Explanation)

    def modules(self) -> list[Module]:
        return self._connection.get("/modules", list[Module])

    def add_module(
        self,
        module: str,
        path: StrPath | None = None,
        *,
        platform: str | None = None,
        environment: StrPath | None = None,
        python: str | None = None,
    ) -> Module:
        """Adds a program, folder or archive, or the packages that `environment` lists, as a build for one platform."""
        from idlegrid._submission.modules import packed_build, platform_of_build

        name, version = parse_new_reference(module)
        platform = platform_of_build(path, platform)
        progress = self._connection.progress
        packed = packed_build(path, environment=environment, python=python, platform=platform, progress=progress)
        with packed as (build, contents):
            upload(self._connection, contents)
        request = NewBuild(name=name, version=version, platform=platform, build=build)
        return self._connection.call("POST", "/modules", Module, request, repeatable=False)

    def remove_module(self, module: str) -> list[Module]:
        """Removes NAME@VERSION, or every version of NAME."""
        parse_module_reference(module)
        return self._connection.call("DELETE", route("modules", module), list[Module], repeatable=False)

    def hosted_applications(self) -> "list[Hosted]":
        from idlegrid_model.hosted import Hosted

        return self._connection.get("/hosted", list[Hosted])

    def hosted_application(self, hosted: str) -> "HostedWorkflow":
        """NAME@VERSION, or the highest version of NAME."""
        from idlegrid_model.hosted import HostedWorkflow, parse_hosted_reference

        parse_hosted_reference(hosted)
        return self._connection.get(route("hosted", hosted), HostedWorkflow)

    def add_hosted(
        self, hosted: str, workflow: StrPath | Mapping[str, object], *, platform: str | None = None
    ) -> "Hosted":
        """Adds a workflow, with the files that it names, to be run by name. The platform may be `any`."""
        from idlegrid._submission.hosted import prepare_hosted
        from idlegrid_model.hosted import Hosted

        new, contents = prepare_hosted(hosted, workflow, platform, progress=self._connection.progress)
        upload(self._connection, contents)
        return while_copying(self._connection, contents).call("POST", "/hosted", Hosted, new)

    def remove_hosted(self, hosted: str) -> "list[Hosted]":
        """Removes NAME@VERSION, or every version of NAME."""
        from idlegrid_model.hosted import Hosted, parse_hosted_reference

        parse_hosted_reference(hosted)
        return self._connection.call("DELETE", route("hosted", hosted), list[Hosted], repeatable=False)

    def share(
        self,
        application: str | int | None = None,
        *,
        module: str | None = None,
        hosted: str | None = None,
        users: "Names" = (),
        groups: "Names" = (),
        everyone: bool = False,
    ) -> "Shared":
        """Lets others read an application and fetch its results, use a module, or run a hosted application."""
        from idlegrid._sharing import change, route_of

        return change(self._connection, "share", route_of(application, module, hosted), users, groups, everyone)

    def unshare(
        self,
        application: str | int | None = None,
        *,
        module: str | None = None,
        hosted: str | None = None,
        users: "Names" = (),
        groups: "Names" = (),
        everyone: bool = False,
    ) -> "Shared":
        """Stops sharing it with those named, or if none is named, with all."""
        from idlegrid._sharing import change, route_of

        return change(self._connection, "unshare", route_of(application, module, hosted), users, groups, everyone)

    def shared_with_me(self) -> "SharedWithMe":
        from idlegrid._sharing import shared_with_me

        return shared_with_me(self._connection)

    def usage(
        self,
        by: "Names" = "user",
        *,
        since: "Time | None" = None,
        until: "Time | None" = None,
        time_zone: str | None = None,
        user: str | None = None,
        application: str | int | None = None,
        group: str | None = None,
        limit: int | None = None,
    ) -> "Usage":
        """What ended attempts and reservations have used and cost. A duration stands for so long ago.

        `by` has any of user, application and group, and one of hour, day, week and month.
        """
        from idlegrid._usage import read_usage

        filters = {"user": user, "application": application, "group": group, "limit": limit}
        return read_usage(self._connection, by, since, until, time_zone, **filters)

    def prices(self) -> "PriceList":
        """For an hour of a CPU, a GiB of memory and a GPU: by default, and in the groups that have their own."""
        from idlegrid_model.prices import PriceList

        return self._connection.get("/prices", PriceList)

    def quota(self, user: str | None = None) -> "QuotaStatus":
        """The caller's quotas, and how much of each is used. An administrator may name another user."""
        from idlegrid_model.quotas import QuotaStatus

        return self._connection.get(
            named_route("user", self.info().user if user is None else user, "quota"), QuotaStatus
        )

    def create_token(
        self,
        role: str,
        *,
        user: str | None = None,
        expires: "Duration | None" = None,
        group: str | None = None,
        replaces: bool = False,
    ) -> IssuedToken:
        """With the role `worker` it is a join token, which may bind its machines to a `group`."""
        from idlegrid._identities import new_token

        request = new_token(role, user, expires, group, replaces)
        return self._connection.call("POST", "/tokens", IssuedToken, request, repeatable=False)

    def tokens(self) -> list[TokenInfo]:
        return self._connection.get("/tokens", list[TokenInfo])

    def revoke_token(self, id: str) -> TokenInfo:
        """By its id, or by the token itself, of which only the hash is sent."""
        if looks_like_token(id):
            id = pasted_token(id).digest
        if not id.strip(". "):
            raise InvalidError(f"{id!r} is not a token's id; `idlegrid token list` shows them")
        return self._connection.call("DELETE", route("tokens", id), TokenInfo, repeatable=False)

    def signing_authorities(self) -> "Authorities":
        """The certificates that this grid checks signers and machines against."""
        from idlegrid_model.signatures import Authorities

        return self._connection.get("/signing/authorities", Authorities)

    def close(self) -> None:
        """Closes idle connections, and stops serving mounted folders. The grid and its applications go on."""
        self._connection.close()

    def _plan(self, submission: Submission) -> Plan:
        workflow = as_sent(self._connection, submission).workflow
        return Plan.of(self._connection.call("POST", "/plans", plans.Plan, workflow))

    def _prepare_hosted(self, hosted: str, options: Mapping[str, object], origin: Origin) -> Submission:
        from idlegrid._submission.hosted import prepare_run

        return prepare_run(self.hosted_application(hosted), options, origin, progress=self._connection.progress)

    def _submit(self, submission: Submission, *, serves: bool = True) -> Application:
        submission = as_sent(self._connection, submission)
        upload(self._connection, submission.contents)
        submitted = post(while_copying(self._connection, submission.contents), submission)
        relay_warnings(self._connection, submitted)
        application = Application(self._connection, submitted)
        application._serve(submission.offers if serves else ())
        return application

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Grid {self.url}>"


def as_sent(connection: Connection, submission: Submission) -> Submission:
    """If it is to be encrypted, not even the hashes of its plain files leave this machine."""
    if submission.encrypts:
        from idlegrid._encryption import with_new_key

        submission = with_new_key(connection, submission)
    if submission.signs:
        from idlegrid._signing import signed

        submission = signed(connection, submission)
    return submission


def post(connection: Connection, submission: Submission) -> Submitted:
    """Submits a workflow whose files are in the warehouse. However often it is retried, it makes one application."""
    headers = {"Idempotency-Key": secrets.token_hex(16)}
    submitted = connection.call("POST", submission.route, Submitted, submission.body, headers=headers)
    if submission.receipt is not None:
        from idlegrid._receipts import save_receipt

        save_receipt(connection.url, submitted, submission.receipt)
    if submission.offers:
        from idlegrid._receipts import save_offers

        save_offers(connection.url, submitted, submission.offers)
    return submitted


def relay_warnings(connection: Connection, submitted: Submitted) -> None:
    for warning in submitted.warnings:
        log.warning("%s", printable(warning))
        connection.explained.add(submitted.id)


def dry_run(workflow: StrPath | Mapping[str, object], *, set: Mapping[str, object] | None = None) -> dict[str, Any]:
    """Checks a workflow file or dict, and returns what would be submitted. It needs no grid."""
    return msgspec.json.decode(prepare_workflow(workflow, {"set": set}).body, type=dict[str, Any])
