"""Turns what a runner saw into how the attempt ended."""

import signal
from typing import Any

import msgspec

from idlegrid_model.errors import TooLargeError
from idlegrid_model.files import Stream
from idlegrid_model.nesting import check_nesting
from idlegrid_model.paths import RESULT_FILE
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.template import Template
from idlegrid_model.units import format_duration
from idlegrid_worker.errors import JobError
from idlegrid_worker.jobs import EVICTIONS, Job
from idlegrid_worker.runner.messages import TIMEOUT, Reply

_LONGEST_MESSAGE = 1000
_MOST_NOTES = 10
_EMPTY = Stream()

_OUTCOMES = {
    Reason.WORKER_ERROR: Outcome.LOST,
    Reason.RANK_LOST: Outcome.LOST,
    **dict.fromkeys(EVICTIONS, Outcome.EVICTED),
    Reason.CANCELLED: Outcome.CANCELLED,
}
_EXIT_HINTS = {
    126: ", which usually means that a command was not executable",
    127: ", which usually means that a command was not found",
    9009: ", which on Windows usually means that a command was not found",
}
_SHELL_EXIT_HINTS = _EXIT_HINTS | {
    141: ", which usually means SIGPIPE: a command such as head stopped reading its pipe early, and under pipefail"
    " that fails the script; if that is meant, start the script with `set +o pipefail`",
}
_SIGNAL_HINTS = {
    "SIGKILL": "; the machine may have run out of memory",
    "SIGSEGV": "; it crashed on a bad memory access",
    "SIGILL": "; it may have been built for a newer processor",
    "SIGSYS": "; it may be a 32-bit program, which the sandbox does not run",
}

# Windows has no signals: a process that it ends, or cannot load, has one of these for its exit status.
_FIRST_WINDOWS_FAULT = 0xC0000000
_WINDOWS_CRASHES = {
    0xC0000005: "it crashed on a bad memory access",
    0xC000001D: "it may have been built for a newer processor",
    0xC0000094: "it divided by zero",
    0xC00000FD: "its stack overflowed",
    0xC000013A: "it was interrupted, as by Ctrl-C",
    0xC0000374: "its heap was corrupted",
    0xC0000409: "it aborted",
}
_WINDOWS_LOAD_FAULTS = {
    0xC000007B: "it, or a DLL that it needs, was built for another processor",
    0xC0000135: "a DLL that it needs is missing; send that with it",
    0xC0000139: "a DLL that it needs is of the wrong version; send the right one with it",
    0xC0000142: "a DLL that it needs failed to start",
}


def failed_reply(error: JobError) -> Reply:
    return {"failure": (error.reason.value, str(error))}


def verdict(job: Job, reply: Reply) -> Ended:
    """A stream that is in the spool has only its size as yet, and outputs are left out."""
    status = reply.get("status")
    seconds, cpu_seconds, peak_memory = reply.get("usage", (0.0, 0.0, 0))
    ended = Ended(
        job=job.key.job,
        attempt=job.key.attempt,
        ago=0.0,
        outcome=Outcome.SUCCEEDED,
        exit_code=status if status is not None and status >= 0 else None,
        signal=-status if status is not None and status < 0 else None,
        seconds=round(seconds, 6),
        cpu_seconds=round(cpu_seconds, 6),
        peak_memory=peak_memory,
        peak_disk=reply.get("peak_disk", 0),
        suspended_seconds=round(reply.get("suspended_seconds", 0.0), 3),
        stdout=_stream(reply.get("stdout", b"")),
        stderr=_stream(reply.get("stderr", b"")),
    )
    if job.restored and "status" in reply and "started_over" not in reply:
        ended.resumed_from = job.restored.attempt
    if notes := job.notes + reply.get("notes", []):
        ended.notes = shown_notes(notes)
    try:
        _check(job, reply)
        if "result" in reply:
            ended.result = parse_result(reply["result"])
    except JobError as error:
        fail(ended, error)
    return ended


def shown_notes(notes: list[str]) -> list[str]:
    return [_printable(note) for note in notes[:_MOST_NOTES]]


def outcome_of(reason: Reason) -> Outcome:
    return _OUTCOMES.get(reason, Outcome.FAILED)


def fail(ended: Ended, error: JobError) -> None:
    ended.outcome = outcome_of(error.reason)
    ended.reason = error.reason
    ended.message = _printable(str(error))
    ended.result = None


def _printable(text: str) -> str:
    return text[:_LONGEST_MESSAGE].encode(errors="backslashreplace").decode()


def parse_result(content: bytes) -> dict[str, Any]:
    try:
        check_nesting(content, "it")
        result = msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
        _check_value(result)
    except (ValueError, TooLargeError, msgspec.DecodeError) as error:
        raise JobError(Reason.OUTPUT_INVALID, f"{RESULT_FILE} must hold one JSON object: {error}") from None
    return result


def _check_value(value: object) -> None:
    """Refuses what is JSON, but would not get through the services' encoders."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError("a whole number in it needs more than 64 bits; write it as a string")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_value(inner)


def _check(job: Job, reply: Reply) -> None:
    status = reply.get("status")
    if reply.get("interrupted") == TIMEOUT:
        limit = format_duration(job.assignment.template.timeout or 0)
        raise JobError(Reason.TIMEOUT, f"it was still running after its timeout of {limit}; retry with a longer one")
    # Whatever stops a worker may signal its jobs too, before the runner hears of it.
    if job.stopping is not None and ("interrupted" in reply or status is None or status < 0):
        raise JobError(*job.stopping)
    if "failure" in reply:
        raise _failure(job, reply)
    if status is not None and (fault := status_fault(job.assignment.template, status, bool(reply.get("stderr")))):
        raise fault
    if "output_fault" in reply:
        raise JobError(Reason(reply["output_fault"][0]), reply["output_fault"][1])
    if job.assignment.template.volunteers:
        from idlegrid_model.volunteers import JOB_OUTPUTS

        if len(reply.get("outputs", ())) > JOB_OUTPUTS:
            raise JobError(Reason.OUTPUT_INVALID, f"a job with volunteers may have {JOB_OUTPUTS:,} outputs at most")


def _failure(job: Job, reply: Reply) -> JobError:
    reason, message = Reason(reply["failure"][0]), reply["failure"][1]
    if reason is Reason.OUT_OF_MEMORY and (module := job.assignment.module) and module.wasm:
        from idlegrid_worker.wasm.use import memory_advice

        message = memory_advice(job.assignment.template)
    return JobError(reason, message)


def status_fault(template: Template, status: int, has_stderr: bool = False, subject: str = "it") -> JobError | None:
    if status < 0:
        name = _signal_name(-status)
        return JobError(Reason.SIGNAL, f"{subject} was ended by {name}{_SIGNAL_HINTS.get(name, '')}")
    if status in _WINDOWS_LOAD_FAULTS:
        cause = _WINDOWS_LOAD_FAULTS[status]
        return JobError(Reason.PROGRAM_NOT_FOUND, f"Windows could not start it (status 0x{status:X}): {cause}")
    if status in _WINDOWS_CRASHES:
        return JobError(Reason.SIGNAL, f"it was ended by Windows (status 0x{status:X}); {_WINDOWS_CRASHES[status]}")
    if status != template.success_code:
        return JobError(Reason.EXIT_CODE, f"{subject} {_how_it_exited(template, status, has_stderr)}")
    return None


def _how_it_exited(template: Template, status: int, has_stderr: bool) -> str:
    shown = f"0x{status:X}" if status >= _FIRST_WINDOWS_FAULT else status
    hints = _EXIT_HINTS if template.shell is None else _SHELL_EXIT_HINTS
    expected = f", and only {template.success_code} is success for it" if template.success_code else ""
    advice = "; see its stderr" if has_stderr else ""
    return f"exited with status {shown}{hints.get(status, '')}{expected}{advice}"


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _stream(captured: bytes | int) -> Stream:
    if not captured:
        return _EMPTY
    return Stream(size=captured) if isinstance(captured, int) else Stream(size=len(captured), data=captured)
