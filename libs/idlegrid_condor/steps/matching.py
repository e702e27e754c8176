"""Where a job may run: its own attributes, its requirements and rank, and what it asks of GPUs."""

import difflib
import re
from collections.abc import Collection, Iterator

from msgspec.structs import asdict

from idlegrid_classad import Expression, Reference, Scope, parse
from idlegrid_classad.syntax import BUILT_IN_NAMES, Logical, Node, Record
from idlegrid_condor.language.commands import is_resource, why_refused
from idlegrid_condor.language.context import at
from idlegrid_condor.language.quantities import plain_size
from idlegrid_condor.language.settings import Settings
from idlegrid_model.ads import JOB_ATTRIBUTES
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import check_attributes
from idlegrid_model.limits import MIB
from idlegrid_model.words import listing, shortened

GPU_COMMANDS = (
    "require_gpus",
    "gpus_minimum_capability",
    "gpus_maximum_capability",
    "gpus_minimum_memory",
    "gpus_minimum_runtime",
)

_GPU_PROPERTIES = {
    **{
        name.lower(): parse(f"TARGET.GPUs_{name}").node
        for name in ("Capability", "DeviceName", "DriverVersion", "GlobalMemoryMb")
    },
    "maxsupportedversion": parse(
        "int(TARGET.GPUs_DriverVersion) * 1000 + round(TARGET.GPUs_DriverVersion * 10) % 10 * 10"
    ).node,
}
_UNKNOWN_AT_MATCH = re.compile(
    r"procid|clusterid|diskusage|imagesize|memoryusage|numjobstarts|numshadowstarts|qdate|lastremotehost"
    r"|machineattr\w+|lastmatchname\d+"
)
_VERSION = re.compile(r"\d{1,6}(\.\d{1,6})?", re.ASCII)
_CODED_VERSIONS = 1000


def attributes_of(settings: Settings) -> dict[str, str]:
    attributes = {}
    for command in settings.texts:
        if command.startswith("my.") and not why_refused(command):
            spelling = settings.spelling(command)
            name, text = spelling[1 if spelling.startswith("+") else 3 :], str(settings.expression(command))
            with at(settings.place(command)):
                check_attributes({name: text}, JOB_ATTRIBUTES)
            attributes[name] = text
    return attributes


def requirements_of(settings: Settings, gpus: int, own: Collection[str]) -> str | None:
    typed = _for_matching("requirements", settings, own)
    clauses = [*filter(None, [typed]), *_gpu_clauses(settings, gpus), *_resource_clauses(settings)]
    nodes = tuple(part.node for clause in clauses for part in clause.clauses())
    return str(Expression(Logical("&&", nodes) if len(nodes) > 1 else nodes[0])) if nodes else None


def rank_of(settings: Settings, own: Collection[str]) -> str | None:
    rank = _for_matching("rank", settings, own)
    return None if rank is None else str(rank)


def _for_matching(command: str, settings: Settings, own: Collection[str]) -> Expression | None:
    if (expression := settings.expression(command)) is None:
        return None
    named = {each.name for each in expression.references() if each.scope is not Scope.TARGET}
    if unknown := sorted(filter(_UNKNOWN_AT_MATCH.fullmatch, named - {name.lower() for name in own})):
        settings.warn(command, f"a job has no {listing(unknown, 'or')} here when it is matched, so that is undefined")
    return expression


def _gpu_clauses(settings: Settings, gpus: int) -> Iterator[Expression]:
    if (runtime := settings.read("cuda_version", _runtime)) is not None:
        yield parse(f"TARGET.GPUs_DriverVersion >= {runtime}")
    if not gpus:
        for command in filter(settings.get, GPU_COMMANDS):
            settings.warn(command, "it is ignored, since the job has no request_gpus")
        return
    typed = settings.expression("require_gpus")
    named = {each.name for each in typed.references()} if typed is not None else set()
    if typed is not None:
        if unknown := sorted(named - set(_GPU_PROPERTIES)):
            settings.warn("require_gpus", f"workers do not tell their GPUs' {listing(unknown)}, so that is undefined")
        yield Expression(_of_gpus(typed.node))
    for command, reader, property, comparison in (
        ("gpus_minimum_capability", _version, "capability", "TARGET.GPUs_Capability >="),
        ("gpus_maximum_capability", _version, "capability", "TARGET.GPUs_Capability <="),
        ("gpus_minimum_memory", _megabytes, "globalmemorymb", "TARGET.GPUs_GlobalMemoryMb >="),
        ("gpus_minimum_runtime", _runtime, "maxsupportedversion", "TARGET.GPUs_DriverVersion >="),
    ):
        if (bound := settings.read(command, reader)) is None:
            continue
        if property in named:
            settings.warn(command, "it is ignored, since require_gpus names the same property")
        else:
            yield parse(f"{comparison} {bound}")


def _of_gpus(node: Node) -> Node:
    """A GPU's properties are attributes of its worker."""
    if isinstance(node, Reference) and node.name.lower() not in BUILT_IN_NAMES:
        return _GPU_PROPERTIES.get(node.name.lower(), node)
    if isinstance(node, Record):
        return node
    fields = asdict(node)
    for name, value in fields.items():
        if isinstance(value, tuple):
            fields[name] = tuple(map(_of_gpus, value))
        elif isinstance(value, Node):
            fields[name] = _of_gpus(value)
    return type(node)(**fields)


def _version(text: str) -> str:
    if not _VERSION.fullmatch(text):
        raise InvalidError(f"{shortened(text)!r} is not a version such as 7.5")
    return str(float(text))


def _runtime(text: str) -> str:
    number = float(_version(text))
    return str(number) if number < _CODED_VERSIONS else f"{int(number) // 1000}.{int(number) % 1000 // 10}"


def _megabytes(text: str) -> str:
    if (size := plain_size(text, MIB)) is None:
        raise InvalidError(f"{shortened(text)!r} is not a size such as 8GB")
    return str(min(size, 2**62))


def _resource_clauses(settings: Settings) -> Iterator[Expression]:
    for command in filter(is_resource, settings.texts):
        name = settings.spelling(command)[len("request_") :]
        meant = difflib.get_close_matches(name.lower(), ("cpus", "gpus", "memory", "disk"), n=1, cutoff=0.75)
        if meant or "gpu" in command:
            usual = f"request_{meant[0]}" if meant else "gpus_minimum_memory"
            settings.warn(command, f"there is no such resource, so it is ignored; did you mean {usual!r}?")
        elif amount := settings.integer(command, 0):
            settings.warn(command, f"the job needs a worker whose attribute {name} is enough, but takes none of it")
            yield parse(f"TARGET.'{name}' >= {amount}")
