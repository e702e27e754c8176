"""The commands that run a grid on this machine: up, down, ps and serve."""

import ipaddress
import json
import os
import socket
from typing import TYPE_CHECKING

import click

from idlegrid_local.home import default_home
from idlegrid_local.services import SERVICES

if TYPE_CHECKING:
    from idlegrid_local.grid import LocalGrid
    from idlegrid_local.plan import Plan

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@click.option("--workers", type=int, metavar="N", help="How many workers to run on this machine. At first, 1.")
@click.option("--cpus", type=int, metavar="N", help="CPUs for each worker. At first, an even share of the machine's.")
@click.option("--listen", metavar="ADDRESS", help="Let other machines connect, at 0.0.0.0 or one IP address.")
@click.option("--amqp-url", metavar="URL", help="Use an existing RabbitMQ. '' goes back to the grid's own.")
@click.option("--mongo-url", metavar="URL", help="Use an existing MongoDB. '' goes back to the grid's own.")
@_json_option
def up(
    workers: int | None,
    cpus: int | None,
    listen: str | None,
    amqp_url: str | None,
    mongo_url: str | None,
    as_json: bool,
) -> None:
    """Start a grid on this machine, in the background.

    It returns when jobs can run. Options are remembered, and all but the URLs can be changed while the grid runs.
    """
    from idlegrid_local.readiness import ask_api

    grid = _local_grid()
    access = grid.up(workers=workers, cpus=cpus, listen=listen, amqp_url=amqp_url, mongo_url=mongo_url)
    _warn_if_exposed(grid.plan())
    info = ask_api(access, "info")
    click.echo(json.dumps(info) if as_json else "\n".join(f"{key}: {value}" for key, value in info.items() if value))


@click.command()
def down() -> None:
    """Stop the grid on this machine. Its data stays."""
    _local_grid().down()


@click.command()
@_json_option
def ps(as_json: bool) -> None:
    """List the processes of the grid on this machine."""
    grid = _local_grid()
    rows = [
        {
            "name": process.name,
            "service": process.service,
            "pid": process.pid,
            "restarts": process.restarts,
            "log": str(grid.supervision.roster.log(process.name)),
        }
        for process in grid.processes()
    ]
    click.echo(json.dumps(rows))


@click.command()
@click.argument("service", type=click.Choice(sorted(SERVICES)))
def serve(service: str) -> None:
    """Run one service in the foreground, set up by IDLEGRID_* variables."""
    command = SERVICES[service].command()
    os.execv(command[0], command)


def _local_grid() -> "LocalGrid":
    from idlegrid_local.grid import LocalGrid

    return LocalGrid(default_home())


def _warn_if_exposed(plan: "Plan") -> None:
    address = ipaddress.ip_address(plan.settings.options.listen)
    if address.is_loopback:
        return
    click.echo(
        f"warning: the grid listens on {address} in plain HTTP: whoever can watch the network can read its tokens "
        "and files. `idlegrid up --listen 127.0.0.1` closes it again.",
        err=True,
    )
    if address.is_unspecified:
        name, ports = socket.gethostname(), plan.settings.ports
        click.echo(
            f"On other machines, use this one's name or address: `idlegrid login http://{name}:{ports['api']}`, "
            f"and `--url http://{name}:{ports['worker-gateway']}` for workers.",
            err=True,
        )
