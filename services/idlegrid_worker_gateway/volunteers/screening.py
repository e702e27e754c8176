"""What passes between a volunteer and the grid. The gateway says what a tab is, and keeps only what it needs."""

import hashlib

import msgspec
from msgspec.structs import replace

from idlegrid_model import VERSION
from idlegrid_model.checks.modules import suits_browsers
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Stream
from idlegrid_model.limits import GIB, MAX_INLINE_STREAM_BYTES, MAX_RESULT_BYTES
from idlegrid_model.nesting import check_nesting
from idlegrid_model.platforms import WASM
from idlegrid_model.protocol import (
    PROTOCOL,
    Acknowledgement,
    Ad,
    Assignment,
    Capacity,
    Ended,
    Heartbeat,
    Hello,
    Inventory,
    Progress,
    Report,
    Started,
    Stop,
    Terms,
    ToWorker,
    Urls,
)
from idlegrid_model.states import Outcome
from idlegrid_model.volunteers import JOB_DISK, JOB_OUTPUTS, MOST_JOBS_IN_A_TAB, SizedSignUrls, Volunteer
from idlegrid_model.wasi import MOST_MEMORY

MOST_CPUS = 32
MOST_LENT_MEMORY = 32 * GIB
_LONGEST_INVENTORY = 100 * MOST_JOBS_IN_A_TAB
_LONGEST_MESSAGE = 1000

FromTab = Capacity | Inventory | Report | SizedSignUrls
_decoder: "msgspec.json.Decoder[FromTab]" = msgspec.json.Decoder(FromTab)


def read_greeting(data: bytes) -> Volunteer:
    greeting = msgspec.json.decode(data, type=Volunteer)
    PROTOCOL.check(greeting.protocol)
    return greeting


def hello_for(greeting: Volunteer, name: str) -> Hello:
    ad = Ad(
        name=name,
        platform=WASM,
        version=VERSION,
        cpus=max(1, min(greeting.cpus, MOST_CPUS)),
        memory=min(greeting.memory, MOST_LENT_MEMORY),
        has_bash=False,
        attributes={"IsVolunteer": True, "HasWasm": True, "AllowsNetwork": False},
    )
    return Hello(
        protocol=greeting.protocol,
        # No tab can then speak for the session of a machine, or of a tab with another name.
        session=hashlib.sha256(f"{name} {greeting.session}".encode()).hexdigest(),
        connection=greeting.connection,
        ad=ad,
        capacity=_capacity(greeting.capacity, ad),
        inventory=_inventory(greeting.inventory),
    )


def read_screened(data: bytes, ad: Ad) -> FromTab:
    """Raises what ends the connection, since the page that the grid serves sends no such thing."""
    match frame := _decoder.decode(data):
        case Capacity():
            return _capacity(frame, ad)
        case Inventory():
            return _inventory(frame)
        case Report():
            return Report(number=frame.number, partition=frame.partition, progress=list(map(_progress, frame.progress)))
    return frame


def may_be_told(frame: ToWorker) -> bool:
    if isinstance(frame, Assignment):
        module = frame.module
        is_one_program = module is not None and module.wasm and not module.archive
        return is_one_program and suits_browsers(frame.template) and not frame.unpack and frame.gang is None
    return isinstance(frame, Acknowledgement | Heartbeat | Stop | Terms | Urls)


def handed_back(assignment: Assignment) -> Report:
    """In the tab's place."""
    jobs = [task.job for task in assignment.tasks]
    progress = Progress(assignment=assignment.id, application=assignment.application, returned=jobs)
    return Report(number=0, partition=assignment.id.partition, progress=[progress])


def _capacity(told: Capacity, ad: Ad) -> Capacity:
    return Capacity(
        version=told.version,
        free_cpus=min(told.free_cpus, ad.cpus),
        free_memory=min(told.free_memory, ad.memory),
        free_disk=ad.cpus * JOB_DISK,
        disk=JOB_DISK,
        running=min(told.running, ad.cpus),
        draining=told.draining,
        seen=told.seen,
    )


def _inventory(told: Inventory) -> Inventory:
    """It goes to every partition with those of real workers, so a tab may make it neither long nor frequent."""
    if len(msgspec.json.encode(told)) > _LONGEST_INVENTORY:
        raise InvalidError("a tab cannot hold so many jobs")
    return replace(told, urgent=False)


def _progress(told: Progress) -> Progress:
    started = [Started(each.job, each.attempt, each.ago) for each in told.started]
    return replace(told, started=started, ended=list(map(_ended, told.ended)))


def _ended(told: Ended) -> Ended:
    ended = Ended(
        job=told.job,
        attempt=told.attempt,
        ago=told.ago,
        outcome=told.outcome or Outcome.LOST,
        exit_code=_byte(told.exit_code),
        signal=_byte(told.signal),
        reason=told.reason,
        message=told.message and told.message[:_LONGEST_MESSAGE],
        seconds=told.seconds,
        cpu_seconds=max(0.0, min(told.cpu_seconds, told.seconds)),
        peak_memory=max(0, min(told.peak_memory, MOST_MEMORY)),
        peak_disk=max(0, min(told.peak_disk, JOB_DISK)),
        stdout=_stream(told.stdout),
        stderr=_stream(told.stderr),
    )
    if told.outcome is Outcome.SUCCEEDED:
        if len(told.outputs) > JOB_OUTPUTS or sum(file.size for file in told.outputs) > JOB_DISK:
            raise InvalidError("a job in a tab cannot have so many outputs, or so large")
        ended.outputs = [replace(file, executable=False) for file in told.outputs]
        ended.result = told.result
        _check_result(told.result)
    return ended


def _check_result(result: object) -> None:
    """Numbers may grow when they are written again."""
    if len(encoded := msgspec.json.encode(result)) > 4 * MAX_RESULT_BYTES:
        raise InvalidError("a job's result is too long")
    check_nesting(encoded, "a job's result")
    _check_numbers(result)


def _check_numbers(value: object) -> None:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InvalidError("a whole number in a job's result needs more than 64 bits")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_numbers(inner)


def _stream(told: Stream | None) -> Stream:
    if told is None:
        return Stream()
    if told.sha256 is not None:
        return Stream(size=max(0, min(told.size, JOB_DISK)), sha256=told.sha256)
    data = told.data[:MAX_INLINE_STREAM_BYTES]
    return Stream(size=len(data), data=data)


def _byte(number: int | None) -> int | None:
    return None if number is None else number & 0xFF
