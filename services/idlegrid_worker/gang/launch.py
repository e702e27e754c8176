"""Turns a member's job into what its runner is asked to do: a command and an environment for each of its ranks."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_model.gangs import RANK, Gang, rank_stream
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.template import Template
from idlegrid_model.timing import SILENCE
from idlegrid_worker.gang import open_mpi
from idlegrid_worker.jobs import Job
from idlegrid_worker.runner.messages import Rank, Ranks, Request

LOOPBACK = "127.0.0.1"


class Network(NamedTuple):
    interface: str | None
    """By which the others were shown to reach this worker."""

    ports: range | None
    """Those that its firewall leaves open."""

    shares_kernel: bool
    first_port: int
    """Free on rank 0's host."""


def request_of_ranks(job: Job, gang: Gang, network: Network, build: Callable[[Job], Request]) -> Request:
    """`build` makes the request of an ordinary job. Raises JobError."""
    template = job.assignment.template
    own = {rank: build(_as_rank(job, gang, rank)) for rank in gang.own_ranks}
    request = own[gang.own_ranks[0]].copy()
    common = request["environment"]
    ranks = [_rank(job, gang, rank, each, common) for rank, each in own.items()]
    patience = SILENCE if len(gang.members) > 1 else math.inf
    request["ranks"] = Ranks(own=ranks, counts=[member.ranks for member in gang.members], patience=patience)
    request["environment"] = {**transport_settings(gang, network), **common, **_whereabouts(gang, network)}
    request["required"] = list(dict.fromkeys(path for each in own.values() for path in each["required"]))
    if _names_rank(*template.outputs, *((template.transfer and template.transfer.outputs) or ())):
        # One rank may write what is named after another.
        _join_outputs(request, [own.get(rank) or build(_as_rank(job, gang, rank)) for rank in range(gang.size)])
    if gang.own and (saving := request.get("saving")):
        # It is given the checkpoint, and time to help write one. Only the leader's files are saved.
        request["saving"] = {**saving, "every": math.inf, "at_eviction": False, "restored": [], "transcripts": []}
    return request


def transport_settings(gang: Gang, network: Network) -> dict[str, str]:
    """Left to itself a library picks any interface, and hangs if the others cannot reach it. The job's own win."""
    address = _address(gang, gang.own)
    settings = dict(open_mpi.SETTINGS) if gang.size > 1 else {}
    if network.interface:
        names = ("UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
        settings |= dict.fromkeys(names, network.interface)
    settings |= {"FI_PROVIDER": "tcp,sockets", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME": address}
    if ":" in address:
        settings["UCX_TCP_AF_PRIO"] = "inet6"
    if network.shares_kernel:
        # UCX could take such workers for one, though their sandboxes and containers share no memory.
        settings["UCX_TLS"] = "^sm"
    if network.ports and len(gang.members) > 1:
        low, high = str(network.ports[0]), str(network.ports[-1])
        settings |= {"UCX_TCP_PORT_RANGE": f"{low}-{high}", "MPIR_CVAR_CH3_PORT_RANGE": f"{low}:{high}"}
        settings |= {"FI_TCP_PORT_LOW_RANGE": low, "FI_TCP_PORT_HIGH_RANGE": high}
    return settings


def _as_rank(job: Job, gang: Gang, rank: int) -> Job:
    """With that rank's placeholder and GPUs, and the limits of all the ranks here."""
    template, task, count = job.assignment.template, job.task, len(gang.own_ranks)
    value = {RANK: str(rank)}
    template = replace(
        template, values=value | template.values, memory=template.memory * count, disk=template.disk * count
    )
    task = replace(task, stdin=task.stdin and fill(task.stdin, value), missing=[fill(x, value) for x in task.missing])
    first_gpu = (rank - gang.own_ranks[0]) * template.gpus
    devices = job.devices[first_gpu : first_gpu + template.gpus]
    return dataclasses.replace(job, assignment=replace(job.assignment, template=template), task=task, devices=devices)


def _rank(job: Job, gang: Gang, rank: int, request: Request, common: dict[str, str]) -> Rank:
    template, local = job.assignment.template, str(rank - gang.own_ranks[0])
    environment = {name: value for name, value in request["environment"].items() if common.get(name) != value}
    environment |= dict.fromkeys(("IDLEGRID_RANK", "PMI_RANK"), str(rank))
    environment |= dict.fromkeys(("IDLEGRID_LOCAL_RANK", "MPI_LOCALRANKID"), local)
    # In HTCondor every node has the input.
    has_stdin = rank == 0 or template.transfer is not None or _names_rank(job.task.stdin or "")
    return Rank(
        number=rank,
        command=request["command"],
        environment=environment,
        stdin=request["stdin"] if has_stdin else None,
        streams={stream: rank_stream(rank, stream) for stream in _streams_by_rank(template, request)},
        decides=rank == 0 or template.mpi_ends == "any-failure",
    )


def _streams_by_rank(template: Template, request: Request) -> list[str]:
    typed = template.transfer.streams() if template.transfer else {}
    streams: list[str] = [stream for stream, path in typed.items() if _names_rank(path)]
    return streams[:1] if streams and request["transfer"]["joins_streams"] else streams


def _whereabouts(gang: Gang, network: Network) -> dict[str, str]:
    hosts = (_address(gang, at) for at, member in enumerate(gang.members) for _ in range(member.ranks))
    return {
        **dict.fromkeys(("IDLEGRID_SIZE", "PMI_SIZE"), str(gang.size)),
        "IDLEGRID_HOSTS": ",".join(hosts),
        "IDLEGRID_PORT": str(network.first_port),
        **dict.fromkeys(("IDLEGRID_LOCAL_SIZE", "MPI_LOCALNRANKS"), str(len(gang.own_ranks))),
    }


def _join_outputs(request: Request, of_all: list[Request]) -> None:
    request["outputs"] = list(dict.fromkeys(rule for each in of_all for rule in each["outputs"]))
    if (transfer := request.get("transfer")) and transfer["outputs"]:
        transfer["outputs"] = list(dict.fromkeys(path for each in of_all for path in each["transfer"]["outputs"] or ()))


def _address(gang: Gang, member: int) -> str:
    return endpoint.address if (endpoint := gang.members[member].endpoint) else LOOPBACK


def _names_rank(*texts: str) -> bool:
    return any(has_placeholder(text, [RANK]) for text in texts)
