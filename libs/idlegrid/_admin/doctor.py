"""The part of `doctor` that only the client can do: reach the API and the warehouses, and look at a local grid."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
from urllib3 import Timeout

from idlegrid._network.access import clean_url
from idlegrid._network.connection import Connection
from idlegrid._network.http import origin_of
from idlegrid_local.home import default_home, read_access
from idlegrid_model.errors import ForbiddenError, GridError, UnauthorizedError
from idlegrid_model.files import OWN_COPY_ONLY
from idlegrid_model.operations import Checkup, Diagnosis, Finding, Severity
from idlegrid_model.views import Problem

# Longer than the api waits for a coordinator to vouch for a token, so that it can say so.
_ANSWER_SECONDS = 7.0
_PROBE_TIMEOUT = Timeout(total=3)


def diagnose(connection: Connection) -> Diagnosis:
    try:
        checkup = connection.get_once("/health", Checkup, _ANSWER_SECONDS)
    except (UnauthorizedError, ForbiddenError):
        raise
    except GridError as error:
        remedy = (
            "see that the api and any proxy before it run. While no coordinator answers, only the bootstrap token is"
            " sure to be accepted"
        )
        findings = [Finding(Severity.BROKEN, "api", str(error), remedy), *_local(connection.url, Severity.BROKEN)]
        return Diagnosis(healthy=False, reached=False, findings=findings)
    with ThreadPoolExecutor() as pool:
        probed = list(pool.map(lambda probe: _probe(connection, *probe), checkup.probes.items()))
    findings = [*with_faults(checkup.findings, list(filter(None, probed))), *_local(connection.url, Severity.WARNING)]
    return Diagnosis(
        healthy=all(each.severity is not Severity.BROKEN for each in findings), reached=True, findings=findings
    )


def with_faults(findings: list[Finding], faults: list[Finding]) -> list[Finding]:
    """A part that has a fault is no longer said to be well."""
    parts = {each.part for each in faults}
    return [each for each in findings if each.severity is not Severity.OK or each.part not in parts] + faults


def judge_probe(name: str, origin: str, status: int, content: bytes) -> Finding | None:
    """A warehouse that is asked for a file which nobody has says so. Another service would not know the route."""
    try:
        detail = msgspec.json.decode(content, type=Problem).detail
    except msgspec.DecodeError:
        detail = None
    if detail is not None and status == 404 and not detail.startswith("GET /"):
        return None
    if detail is not None and status == 403:
        message = f"it refuses the api's signed URLs: {detail}"
        remedy = "give every service the same IDLEGRID_SIGNING_KEY, and set their clocks"
        return Finding(Severity.BROKEN, f"warehouse {name}", message, remedy)
    return _out_of_reach(name, f"{origin} answers with HTTP status {status}, and not as that warehouse would")


def judge_process(name: str, state: str, log: str, severity: Severity, *, supervised: bool) -> Finding:
    if state == "frozen":
        remedy = "`idlegrid ps` shows its pid: continue it with SIGCONT, or kill it and it is started again"
    else:
        remedy = "it is being started again, and its log says why it ended" if supervised else "`idlegrid up` starts it"
    return Finding(severity, "local grid", f"{name} is {state}; its log is {log}", remedy)


def _probe(connection: Connection, name: str, url: str) -> Finding | None:
    try:
        response = connection.http.send("GET", url, {OWN_COPY_ONLY: "1"}, _PROBE_TIMEOUT)
    except GridError as error:
        return _out_of_reach(name, str(error).partition(";")[0])
    return judge_probe(name, origin_of(url), response.status, response.data)


def _out_of_reach(name: str, cause: str) -> Finding:
    remedy = "check its IDLEGRID_PUBLIC_URL, and any proxy or firewall on the way"
    return Finding(Severity.BROKEN, f"warehouse {name}", f"it runs, but this machine cannot use it: {cause}", remedy)


def _local(url: str, severity: Severity) -> Iterator[Finding]:
    """While the api answers, it is the judge of what a missing process means."""
    access = read_access(default_home())
    if access is None or clean_url(access.url) != url:
        return
    from idlegrid_local.grid import LocalGrid

    grid = LocalGrid(default_home())
    running, supervised = grid.supervision.running(), grid.is_up()
    if not running:
        message = f"it is down; its logs are in {grid.log('api').parent}"
        yield Finding(severity, "local grid", message, "`idlegrid up` starts it")
        return
    planned = [spec.name for spec in grid.supervision.plan()] if grid.supervision.plan_file.exists() else []
    for name in ("supervisor", *planned):
        if name not in running or _is_frozen(running[name].pid):
            state = "frozen" if name in running else "down"
            yield judge_process(name, state, str(grid.log(name)), severity, supervised=supervised)
        elif name == "api" and severity is Severity.BROKEN:
            yield Finding(Severity.WARNING, "local grid", f"the api runs; its log is {grid.log(name)}", "read its end")


def _is_frozen(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    except psutil.Error:
        return False
