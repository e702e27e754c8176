"""From facts to findings: what is broken, and what to do. A fault is named at its cause, not at what it silences."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from idlegrid_api.doctor.facts import Facts
from idlegrid_api.doctor.migrations import name_all, outdated, plan_migrations
from idlegrid_model import VERSION
from idlegrid_model.flocks import FlockState, FlockStatus
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.limits import MIB
from idlegrid_model.operations import Finding, QueueKind, QueueStatus, Severity
from idlegrid_model.presence import Presence
from idlegrid_model.states import WorkerState
from idlegrid_model.storage import WarehouseStatus
from idlegrid_model.units import format_size
from idlegrid_model.views import WorkerStatus
from idlegrid_model.words import count

BACKLOG = 1000
LITTLE_ROOM = 1024 * MIB

_DATABASE = "the database"
_NAMES_SHOWN = 5
_WITHOUT = {
    "api": "nobody can use the grid",
    "coordinator": "nothing is submitted, started or recorded",
    "scheduler": "no queued job starts",
    "worker-gateway": "no worker can connect",
    "warehouse": "no file can be stored or fetched",
}
_WORKER_REMEDIES = {
    WorkerState.OFFLINE: "see whether those machines and their workers run, and can reach the grid",
    WorkerState.QUARANTINED: "`idlegrid workers` says why; mend the machine, then `idlegrid workers resume NAME`",
    WorkerState.DRAINING: "`idlegrid workers resume NAME` lets one that was drained take jobs again",
}
_NOT_NOW = {WorkerState.OWNER: "left to the owner", WorkerState.PAUSED: "paused"}

_ok, _warning, _broken = (partial(Finding, each) for each in (Severity.OK, Severity.WARNING, Severity.BROKEN))


def judge(facts: Facts) -> list[Finding]:
    findings = _or_well(judge_broker(facts), "broker", _describe_broker(facts))
    if facts.queues is not None:
        findings += _or_well(judge_queues(facts.queues, facts), "queues", "no backlog, and nothing is parked")
    if not facts.delivers:
        return findings
    findings += judge_database(facts)
    for service in _WITHOUT:
        findings += _or_well(judge_service(service, facts), service, _describe_service(service, facts))
    for warehouse in facts.warehouses:
        findings += _or_well(judge_warehouse(warehouse), f"warehouse {warehouse.name}", _describe_room(warehouse))
    if facts.workers is not None:
        own = [each for each in facts.workers if each.bridge != "flock"]
        if own or not any(each.state in (FlockState.IDLE, FlockState.BUSY) for each in facts.flocks):
            findings += _or_well(judge_workers(own), "workers", _describe_workers(own))
        else:
            findings.append(_ok("workers", "none is connected; jobs run only in other grids"))
    findings += map(judge_flock, facts.flocks)
    return findings + _or_well(judge_upgrade(facts.present), "upgrades", f"all run {VERSION}; no migration waits")


def judge_broker(facts: Facts) -> Iterator[Finding]:
    cluster = facts.cluster
    for alarm in cluster.alarms:
        message = f"{alarm.node} has a {alarm.resource} alarm, so the broker accepts no messages"
        yield _broken("broker", message, f"give that node more {alarm.resource}; work then goes on by itself")
    if not facts.delivers and not cluster.alarms:
        yield _broken(
            "broker",
            f"RabbitMQ {'does not answer' if facts.queues is None else 'passes no messages on'},"
            " so no other part can be checked",
            "see that it runs, has no memory or disk alarm, and is where the api's IDLEGRID_AMQP_URL says",
        )
    for node in cluster.nodes:
        if not node.running:
            yield _warning("broker", f"{node.name} is down", "start it; the grid stops if most nodes are down")
        elif node.partitions:
            message = f"{node.name} is cut off from {_some(node.partitions)}"
            yield _warning("broker", message, "mend the network between them, then restart the smaller side")
    if cluster.problem and facts.queues is not None:
        yield _warning(
            "broker",
            f"its alarms and nodes are not checked: {cluster.problem}",
            "give the api an IDLEGRID_MANAGEMENT_URL, and the broker's user the tag `monitoring`",
        )


def judge_queues(queues: Sequence[QueueStatus], facts: Facts) -> Iterator[Finding]:
    lasting = [each for each in queues if each.kind in (QueueKind.INBOX, QueueKind.GRACE, QueueKind.PARKED)]
    if names := [each.name for each in lasting if not each.available]:
        yield _broken(
            "queues",
            f"missing, or without a leader: {_some(names)}",
            "start the broker's nodes that are down; if all run and this lasts, restart a service to mend them",
        )
    inboxes = [each for each in lasting if each.kind is QueueKind.INBOX and each.available]
    if facts.delivers and (names := [each.name for each in inboxes if not each.consumers and _is_in_use(each, facts)]):
        yield _warning("queues", f"no consumer: {_some(names)}", "see the findings about their services")
    if names := [f"{each.name} ({each.messages:,})" for each in inboxes if each.consumers and each.messages >= BACKLOG]:
        yield _warning(
            "queues",
            f"a backlog: {_some(names)}",
            "if it does not shrink in `idlegrid queues list --watch`, read that service's log, or add a replica",
        )
    for queue in lasting:
        if queue.kind is QueueKind.PARKED and queue.messages:
            yield _warning(
                "queues",
                f"{count(queue.messages, 'message')} could not be handled, and lie{'s' * (queue.messages == 1)} parked",
                "`idlegrid queues peek parked` says why; then `queues replay parked` or `queues purge parked`",
            )


def judge_database(facts: Facts) -> Iterator[Finding]:
    """The api has no way to it, so this is what the services say, and what their answers prove."""
    remedy = "see that MongoDB runs, has a primary and disk space, and is where IDLEGRID_MONGO_URL says"
    if cut_off := [each for each in facts.present if _DATABASE in each.waiting_for]:
        yield _broken("database", f"it does not answer {_some(map(_title, cut_off))}", remedy)
    elif len(facts.silent_partitions) <= GRID_PARTITION:
        yield _ok("database", "it answers")
    elif _of("coordinator", facts.present):
        yield _warning("database", "it may be down: the coordinators run, but answer nothing that needs it", remedy)


def judge_service(service: str, facts: Facts) -> Iterator[Finding]:
    present, silent = _of(service, facts.present), _of(service, facts.silent)
    where = _some(each.instance for each in silent)
    if not present:
        message = f"none {f'answers (last seen at {where})' if silent else 'runs'}, so {_WITHOUT[service]}"
        yield _broken(service, message, "start one; if it ends again, its log says why")
        return
    if silent:
        remedy = "restart it, and read its log; one that was removed is forgotten within ten minutes"
        yield _warning(service, f"no answer from {where}, which died or hangs", remedy)
    for process in present:
        if needs := [need for need in process.waiting_for if need != _DATABASE]:
            severity = Severity.BROKEN if all(each.waiting_for for each in present) else Severity.WARNING
            message = f"{process.instance} is waiting for {' and '.join(needs)}"
            yield Finding(severity, service, message, "mend what it waits for; its log may say more")
    takeover = (
        "if one has just died or frozen, another takes over within 30 s; otherwise read the logs of those that run"
    )
    if service == "coordinator" and facts.silent_partitions:
        message = f"no answer for {len(facts.silent_partitions)} of the {GRID_PARTITION + 1} partitions"
        remedy = "mend the database" if all(_DATABASE in each.waiting_for for each in present) else takeover
        yield _broken(service, f"{message}: {_some(map(str, facts.silent_partitions))}", remedy)
    if service == "scheduler" and facts.workers is None:
        yield _broken(service, f"none is active, so {_WITHOUT[service]}", takeover)


def judge_warehouse(warehouse: WarehouseStatus) -> Iterator[Finding]:
    part = f"warehouse {warehouse.name}"
    more_room = "free some of its disk, or `idlegrid delete` applications; results wait on the workers meanwhile"
    if not warehouse.answers:
        severity, state = (
            (Severity.WARNING, "was stopped") if warehouse.stopped else (Severity.BROKEN, "does not answer")
        )
        remedy = f"see that it runs; if it is gone for good, `idlegrid warehouses forget {warehouse.name}`"
        yield Finding(severity, part, f"it {state}, so files that only it has are out of reach", remedy)
        return
    if warehouse.full:
        yield _broken(part, f"it is full: {format_size(warehouse.free_bytes)} free", more_room)
    elif warehouse.problem:
        yield _broken(part, warehouse.problem, "see to its folder or bucket; its log may say more")
    elif warehouse.free_bytes < LITTLE_ROOM:
        yield _warning(part, f"only {format_size(warehouse.free_bytes)} is free", more_room)
    if warehouse.lost:
        remedy = "bring back any warehouse that is down, or restore a backup; otherwise submit that work again"
        yield _broken(part, f"no warehouse that answers has a good copy of {count(warehouse.lost, 'file')}", remedy)
    if warehouse.short_of_copies:
        remedy = (
            "`idlegrid warehouses repair` starts the repair now. If it stays, an application's `replicas` asks for more"
            " warehouses than answer: add one, or delete that application"
        )
        yield _warning(part, f"too few copies of {count(warehouse.short_of_copies, 'file')}", remedy)
    if warehouse.rotten:
        yield _warning(
            part, f"it has found {count(warehouse.rotten, 'damaged file')} since it started", "check its disk"
        )


def judge_workers(workers: Sequence[WorkerStatus]) -> Iterator[Finding]:
    if all(each.state in _WORKER_REMEDIES for each in workers):
        remedy = "lend a machine with `idlegrid worker start`, or `idlegrid up --workers 1` for a local grid"
        if any(each.message for each in workers):
            remedy = "`idlegrid workers` says why, and `idlegrid workers resume NAME` lets one take jobs again"
        yield _broken("workers", f"none {'takes jobs' if workers else 'is connected'}, so no queued job starts", remedy)
    elif not any(each.state in (WorkerState.IDLE, WorkerState.BUSY) for each in workers):
        message = (
            f"none takes jobs at the moment: {_some(f'{each.name} ({each.message})' for each in _lent_later(workers))}"
        )
        yield _warning("workers", message, "jobs start when a machine is idle, resumed or within its hours")
    for state, remedy in _WORKER_REMEDIES.items():
        if names := [each.name for each in workers if each.state is state]:
            yield _warning("workers", f"{len(names):,} of {len(workers):,} {state}: {_some(names)}", remedy)
    online = [each for each in workers if each.state is not WorkerState.OFFLINE]
    if names := [f"{each.name} ({each.version})" for each in online if each.version != VERSION]:
        remedy = "upgrade the servers first, and then the workers"
        yield _warning("workers", f"{len(names):,} with another version than {VERSION}: {_some(names)}", remedy)


def judge_flock(flock: FlockStatus) -> Finding:
    """This grid works without it, so it is never more than a warning."""
    part = f"flock {flock.name}"
    if flock.state is FlockState.BROKEN:
        remedy = f"see that {flock.url} runs; `idlegrid flock add` with the same name gives it a new address or token"
        return _warning(part, f"no job goes there: {flock.message}", remedy)
    if flock.state in (FlockState.DRAINING, FlockState.QUARANTINED):
        return _warning(part, f"no job goes there: {flock.message}", f"`idlegrid workers resume {flock.name}`")
    return _ok(part, f"{flock.state}, with {count(flock.running, 'job')} at {flock.url}")


def judge_upgrade(processes: Sequence[Presence]) -> Iterator[Finding]:
    if older := outdated(processes):
        yield _warning("upgrades", f"an older version still runs: {name_all(older)}", "upgrade and restart them")
    for store in plan_migrations(processes).pending:
        message = f"{store.title} waits for a migration: {'; '.join(store.pending)}"
        yield _warning("upgrades", message, "once every server is upgraded, take a backup and run `idlegrid migrate`")


def _or_well(findings: Iterable[Finding], part: str, message: str) -> list[Finding]:
    return list(findings) or [_ok(part, message)]


def _describe_broker(facts: Facts) -> str:
    return f"{count(len(facts.cluster.nodes), 'node')}, and no alarm"


def _describe_service(service: str, facts: Facts) -> str:
    duty = {"coordinator": "; every partition answers", "scheduler": "; one is active"}.get(service, "")
    versions = Counter(each.version for each in _of(service, facts.present))
    return ", ".join(f"{count(number, 'replica')} of {version}" for version, number in versions.items()) + duty


def _lent_later(workers: Sequence[WorkerStatus]) -> list[WorkerStatus]:
    return [each for each in workers if each.state in _NOT_NOW]


def _describe_workers(workers: Sequence[WorkerStatus]) -> str:
    states = Counter(each.state for each in _lent_later(workers))
    return "; ".join([f"{len(workers):,} connected", *(f"{many:,} {_NOT_NOW[each]}" for each, many in states.items())])


def _describe_room(warehouse: WarehouseStatus) -> str:
    held = f"{count(warehouse.files, 'file')} in {format_size(warehouse.bytes)}"
    return f"{held}; {format_size(warehouse.free_bytes)} free"


def _is_in_use(inbox: QueueStatus, facts: Facts) -> bool:
    """The inbox of a warehouse stays behind when that is removed."""
    _, word, name, *_ = *inbox.name.split("."), ""
    return word != "warehouse" or any(each.name == name for each in (*facts.present, *facts.silent))


def _of(service: str, processes: Sequence[Presence]) -> list[Presence]:
    return [each for each in processes if each.service == service]


def _title(process: Presence) -> str:
    return f"the {process.service} at {process.instance}"


def _some(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
