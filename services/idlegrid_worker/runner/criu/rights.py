"""The rights of the runner's children: no more than each needs."""

import contextlib
import resource
import sys

from idlegrid_worker.runner.sandbox import NOBODY, filters, kernel

assert sys.platform == "linux"

_SYS_PTRACE, _SYS_ADMIN, _CHECKPOINT_RESTORE = 19, 21, 40

# A restored process gets its limits back, and cannot raise them to that: so they are alike on every machine.
_CEILINGS = {
    resource.RLIMIT_NOFILE: 4096,
    resource.RLIMIT_NPROC: 8192,
    resource.RLIMIT_SIGPENDING: 1024,
    resource.RLIMIT_MEMLOCK: 1 << 16,
    resource.RLIMIT_CORE: 0,
}

_OF_A_JOB = {
    **{name: [str(NOBODY)] * 4 for name in ("Uid", "Gid")},
    **{name: ["0" * 16] for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")},
    "Groups": [],
    "NoNewPrivs": ["1"],
    "Seccomp": ["2"],
}


def as_job(*kept: int) -> None:
    """This and the next two are for a child, before it runs its program."""
    for kind, ceiling in _CEILINGS.items():
        with contextlib.suppress(ValueError):
            resource.setrlimit(kind, (ceiling, ceiling))
    kernel.Capabilities().give_up(kept)
    filters.filter_calls(runner=1, refuses_user_namespaces=True)


def as_restorer() -> None:
    """An image comes from another machine, and what is restored can have no right that its restorer lacks."""
    as_job(_CHECKPOINT_RESTORE)


def as_dumper() -> None:
    kernel.Capabilities().give_up((_SYS_PTRACE, _SYS_ADMIN, _CHECKPOINT_RESTORE))


def excess_of(status: str) -> list[str]:
    """The lines of a thread's status in /proc that are not as a job's."""
    lines = {name: value.split() for name, _, value in (line.partition(":") for line in status.split("\n"))}
    return [name for name, expected in _OF_A_JOB.items() if lines.get(name) != expected]
