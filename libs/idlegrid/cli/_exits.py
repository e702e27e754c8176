"""Exit statuses, and the one place where an error becomes a message and a status."""

import io
import os
import sys

import click

from idlegrid_model.errors import ConflictError, GridError, InvalidError, NotFoundError
from idlegrid_model.terminals import printable_lines

DONE = 0
NOT_SUCCEEDED = 1
BAD_USAGE = 2
GRID_FAULT = 3
TIMED_OUT = 124
OWN_ERROR = 125
PROGRAM_NOT_FOUND = 127
SIGNALLED = 128
INTERRUPTED = SIGNALLED + 2
PIPE_CLOSED = SIGNALLED + 13

PASSES_JOB_STATUS = "idlegrid.passes_job_status"
"""Set in a context's `meta` by a command that exits with its job's status, and so has one status for its own errors."""

_DEBUG = "idlegrid.debug"


def _note_debug(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta[_DEBUG] = True


debug_option = click.option(
    "--debug", is_flag=True, is_eager=True, expose_value=False, callback=_note_debug, help="Show errors' tracebacks."
)


def exit_status_of(error: BaseException, ctx: click.Context) -> int:
    """Tells the user of the error."""
    from idlegrid._errors import FileConflictError
    from idlegrid.cli._output import say

    if ctx.meta.get(_DEBUG):
        import traceback

        traceback.print_exception(error)
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        _discard_output()
        return PIPE_CLOSED
    if isinstance(error, click.ClickException):
        error.show(shown := io.StringIO())
        click.echo(printable_lines(shown.getvalue().replace("\n\t", "\n  ")), nl=False, err=True)
    else:
        say("\n".join([_message(error), *getattr(error, "__notes__", ())]))
    if isinstance(error, FileConflictError):
        return NOT_SUCCEEDED
    return OWN_ERROR if ctx.meta.get(PASSES_JOB_STATUS) else _status(error)


def _message(error: BaseException) -> str:
    if isinstance(error, GridError):
        return str(error)
    if isinstance(error, OSError):
        path = error.filename2 or error.filename
        return f"{path}: {error.strerror}" if path else error.strerror or str(error)
    return f"unexpected error: {error!r}; --debug shows where"


def _status(error: BaseException) -> int:
    if isinstance(error, InvalidError | NotFoundError | ConflictError | OSError | click.ClickException):
        return BAD_USAGE
    return GRID_FAULT if isinstance(error, GridError) else NOT_SUCCEEDED


def _discard_output() -> None:
    """Or else Python would meet the closed pipe again when it flushes at exit."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())
