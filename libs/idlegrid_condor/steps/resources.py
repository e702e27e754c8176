"""Memory and disk: what a job asks for at first, and what it asks for when that was too little."""

import math
from typing import NamedTuple

from idlegrid_classad import UNDEFINED, ClassAd, Scope
from idlegrid_classad.syntax import Literal
from idlegrid_condor.language.quantities import as_number, checked_expression, evaluate, expression_of, plain_size
from idlegrid_condor.language.settings import Settings
from idlegrid_model.errors import InvalidError
from idlegrid_model.holds import FOR_FAILURE, HoldCause
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.states import Reason
from idlegrid_model.words import shortened

_MOST_RAISES = 100
_LARGEST = 2**59


class Resource(NamedTuple):
    name: str
    unit: int
    hold: HoldCause

    @property
    def attribute(self) -> str:
        return f"Request{self.name.title()}"


MEMORY = Resource("memory", MIB, FOR_FAILURE[Reason.OUT_OF_MEMORY])
DISK = Resource("disk", KIB, FOR_FAILURE[Reason.OUT_OF_DISK])


class Request(NamedTuple):
    amount: int | None = None
    """In the resource's units."""

    formula: str | None = None
    """The amount for a later attempt."""

    release: str | None = None
    """When a job that is held for lack of it should run again."""


def request_of(resource: Resource, settings: Settings, own: ClassAd) -> Request:
    """`own` is what is known of the job before it runs."""
    command = f"request_{resource.name}"
    request = settings.read(command, lambda text: _first(text, resource, settings, own)) or Request()
    raises = _raises(resource, request.amount, settings)
    if not raises:
        return request
    # A step's jobs have one size, which another job may have raised already; so a job's own holds are counted.
    lacked = f"HoldReasonCode =?= {resource.hold.code} && {{0}}HoldReasonSubCode =?= {resource.hold.subcode}"
    amounts = "{" + ", ".join(map(str, raises)) + "}"
    return Request(
        request.amount,
        f"Last{lacked.format('Last')} ? {amounts}[min({{NumHolds, {len(raises)}}}) - 1] : {resource.attribute}",
        f"{lacked.format('')} && NumHolds <= {len(raises)}",
    )


def _first(text: str, resource: Resource, settings: Settings, own: ClassAd) -> Request:
    if (amount := plain_size(text, resource.unit)) is not None:
        return Request(_checked(amount, resource))
    expression = checked_expression(text, settings.context)
    if expression.node == Literal(UNDEFINED):
        return Request()
    value = evaluate(expression, settings.context, own)
    if any(reference.scope is Scope.TARGET for reference in expression.references()):
        settings.warn(f"request_{resource.name}", "it is decided before a worker is chosen, so TARGET is undefined")
        if not isinstance(value, int | float):
            return Request()
    amount = _checked(math.ceil(as_number(value, text)), resource)
    return Request(amount, str(expression) if expression.references() else None)


def _checked(amount: int, resource: Resource) -> int | None:
    if not 0 <= amount * resource.unit < _LARGEST:
        raise InvalidError(f"{amount:,} is not an amount of {resource.name} that exists")
    return amount or None


def _raises(resource: Resource, first: int | None, settings: Settings) -> list[int]:
    listed = f"retry_request_{resource.name}"
    increase, greatest = f"{listed}_increase", f"{listed}_max"
    if (given := next((each for each in (listed, increase, greatest) if each in settings.texts), None)) is None:
        return []
    if first is None:
        raise settings.error(given, f"it needs request_{resource.name}, which is what it raises")
    if given == listed:
        return settings.read(listed, lambda text: _rising(text.split(","), first, resource)) or []
    limits = settings.read(greatest, lambda text: _rising([text], first, resource)) or []
    return settings.read(increase, lambda text: _increased(text, first, limits, resource, settings)) or limits


def _rising(texts: list[str], first: int, resource: Resource) -> list[int]:
    if len(texts) > _MOST_RAISES:
        raise InvalidError(f"the limit is {_MOST_RAISES} sizes")
    amounts = [first]
    for text in map(str.strip, texts):
        amount = plain_size(text, resource.unit)
        if amount is None or amount <= amounts[-1]:
            raise InvalidError(f"{shortened(text)!r} is not a size that is larger than the one before it")
        amounts.append(_checked(amount, resource) or 0)
    return amounts[1:]


def _increased(text: str, first: int, limits: list[int], resource: Resource, settings: Settings) -> list[int]:
    """Without a limit it is raised once."""
    amounts = [first]
    while len(amounts) <= (_MOST_RAISES if limits else 1) and amounts[-1:] != limits:
        if (added := plain_size(text, resource.unit)) is not None:
            amount = amounts[-1] + added
        else:
            job = ClassAd({resource.attribute: amounts[-1]})
            amount = math.ceil(as_number(evaluate(expression_of(text, settings.context), settings.context, job), text))
        if amount <= amounts[-1]:
            raise InvalidError(f"{shortened(text)!r} does not raise the request")
        amounts.append(_checked(min([amount, *limits]), resource) or 0)
    return amounts[1:]
