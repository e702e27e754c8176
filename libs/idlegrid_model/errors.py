"""The errors that cross from one part of the grid to another, divided by what the caller should conclude."""

from collections.abc import Iterator
from contextlib import contextmanager


class GridError(Exception):
    """The root of idlegrid's errors. Its text is written for the user."""

    status = 500
    """The HTTP status that stands for this kind of error, on the broker too."""


class InvalidError(GridError):
    """The request, file or option is wrong; sending it again cannot help."""

    status = 400


class UnauthorizedError(GridError):
    """The token is missing, unknown, expired or revoked."""

    status = 401


class RevokedError(UnauthorizedError):
    """The token is that of a machine which has been revoked."""

    status = 410


class ForbiddenError(GridError):
    """The token is good, but its holder may not do this."""

    status = 403


class NotFoundError(GridError):
    """The id or name does not exist, as far as the caller may know."""

    status = 404


class ConflictError(GridError):
    """The request contradicts something that exists already."""

    status = 409


class TooLargeError(InvalidError):
    """A limit was passed."""

    status = 413


class FormatError(InvalidError):
    """What is stored or spoken has a format that this release does not know."""


class UnavailableError(GridError):
    """Part of the grid did not answer; the same request may work later."""

    status = 503


class TooManyRequestsError(UnavailableError):
    """The caller has passed the limit on its rate of requests; the same request will work later."""

    status = 429


class StorageFullError(UnavailableError):
    """A warehouse has no room."""

    status = 507


_BY_STATUS = {
    kind.status: kind
    for kind in (
        InvalidError,
        UnauthorizedError,
        RevokedError,
        ForbiddenError,
        NotFoundError,
        ConflictError,
        TooLargeError,
        UnavailableError,
        TooManyRequestsError,
        StorageFullError,
    )
}


def error_for(status: int, message: str) -> GridError:
    return _BY_STATUS.get(status, GridError)(message)


def first_error(error: BaseException) -> BaseException:
    """Of the errors that task groups have gathered."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Starts the message of an error within it with where the input was wrong."""
    try:
        yield
    except (InvalidError, ConflictError) as error:
        kind = TooLargeError if isinstance(error, TooLargeError) else InvalidError
        raise kind(f"{place}{error}") from None
