"""The commands that run a grid on this machine: up, down, ps, scale, restart and serve."""

import os
import re

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import json_option
from idlegrid.cli._output import print_json, print_json_list, print_table, say
from idlegrid.cli._using.login import info
from idlegrid_local.grid import LocalGrid
from idlegrid_local.home import default_home
from idlegrid_local.plan import Plan, shared
from idlegrid_local.services import SERVICES, SIGNING_AUTHORITIES, TUNING
from idlegrid_model.errors import UnavailableError, naming
from idlegrid_runtime.trust import PLAIN_VARIABLE, is_on


@click.command(epilog=examples("idlegrid up", "idlegrid up --workers 2 --cpus 4", "idlegrid up --listen 0.0.0.0"))
@click.option("--workers", type=int, metavar="N", help="How many workers to run on this machine. At first, 1.")
@click.option("--cpus", type=int, metavar="N", help="CPUs for each worker. At first, an even share of the machine's.")
@click.option("--listen", metavar="ADDRESS", help="Let other machines connect over TLS, at 0.0.0.0 or one IP address.")
@click.option("--advertise", metavar="HOST", help="What tokens call this machine. At first, its address.")
@click.option("--tls-cert", metavar="FILE", help="Show this certificate. '' goes back to the grid's own authority.")
@click.option("--tls-key", metavar="FILE", help="That certificate's key, unless it is in the same file.")
@click.option("--plain-http", is_flag=True, help="Listen without TLS, so that the network can read tokens and files.")
@click.option("--amqp-url", metavar="URL", help="Use an existing RabbitMQ. '' goes back to the grid's own.")
@click.option("--mongo-url", metavar="URL", help="Use an existing MongoDB. '' goes back to the grid's own.")
@click.option("--management-url", metavar="URL", help="That RabbitMQ's management API, for `queues` and `doctor`.")
@json_option
@click.pass_context
def up(
    ctx: click.Context,
    workers: int | None,
    cpus: int | None,
    listen: str | None,
    advertise: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    plain_http: bool,
    amqp_url: str | None,
    mongo_url: str | None,
    management_url: str | None,
    as_json: bool,
) -> None:
    """Start a grid on this machine, in the background.

    It returns when jobs can run. Options are remembered, and all but the URLs can be changed while the grid runs.
    """
    grid = LocalGrid(default_home())
    tuning = {name: os.environ[name] for name in TUNING if name in os.environ}
    if authorities := tuning.get(SIGNING_AUTHORITIES):
        from idlegrid._security.signing import read_authorities

        # Checked now, since the services would not start with a bad one.
        with naming(f"{SIGNING_AUTHORITIES}: "):
            tuning[SIGNING_AUTHORITIES] = read_authorities(authorities)
    # The variable may be meant for another grid, so it does not take TLS from one that has it.
    plain_http = plain_http or (listen is not None and is_on(PLAIN_VARIABLE, os.environ.get(PLAIN_VARIABLE)))
    grid.up(
        *(workers, cpus, listen, amqp_url, mongo_url, management_url, tuning),
        advertise=advertise,
        plain_http=plain_http or None,
        tls_cert=tls_cert,
        tls_key=tls_key,
    )
    ctx.invoke(info, as_json=as_json, local=True)
    if not as_json:
        say("`idlegrid console` opens the web console, signed in.")
    if (plan := grid.plan()).settings.options.is_exposed:
        _say_how_to_join(plan)


@click.command(epilog=examples("idlegrid down"))
def down() -> None:
    """Stop the grid on this machine. Its data stays."""
    LocalGrid(default_home()).down()


@click.command(epilog=examples("idlegrid ps"))
@json_option
def ps(as_json: bool) -> None:
    """List the processes of the grid on this machine."""
    grid = LocalGrid(default_home())
    plan = grid.plan()
    urls = {name: plan.url(name) for name in plan.replicas() if name in plan.settings.ports}
    rows = [
        (each.name, each.service, each.pid, each.restarts, urls.get(each.name), str(grid.log(each.name)))
        for each in grid.processes()
    ]
    columns = ("name", "service", "pid", "restarts", "url", "log")
    if as_json:
        print_json_list(dict(zip(columns, row, strict=True)) for row in rows)
    elif rows:
        print_table([column.upper() for column in columns], rows)
    else:
        say(f"the grid in {grid.home} is down; `idlegrid up` starts it")
    if rows and not grid.is_up():
        say("warning: the supervisor has ended, so nothing is restarted; `idlegrid up` starts another")


def _parse_counts(ctx: click.Context, _: click.Parameter, words: tuple[str, ...]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for word in words:
        if not (match := re.fullmatch(r"([^=]+)=(-?[0-9]{1,9})", word)):
            raise click.BadParameter(f"{word!r} should look like api=2")
        if match[1] in counts:
            raise click.BadParameter(f"{match[1]!r} is given twice")
        counts[match[1]] = int(match[2])
    return counts


@click.command(epilog=examples("idlegrid scale api=2 warehouse=2"))
@click.argument("counts", nargs=-1, metavar="[SERVICE=N]...", callback=_parse_counts)
@click.option("--force", is_flag=True, help="Remove a warehouse even if it cannot hand over its files.")
@json_option
def scale(counts: dict[str, int], force: bool, as_json: bool) -> None:
    """Add or remove replicas in the grid on this machine, and show how many there are.

    The services are api, coordinator, scheduler, worker-gateway, warehouse and worker. No other process
    restarts, and the numbers are remembered. A warehouse hands over its files before it goes, and its folder stays.
    """
    grid = LocalGrid(default_home())
    scaled = grid.scale(counts, force=force)
    if as_json:
        print_json(scaled)
    else:
        print_table(["SERVICE", "REPLICAS"], scaled.items())
    if not grid.processes():
        say(f"the grid in {grid.home} is down; `idlegrid up` starts it with these")


@click.command(epilog=examples("idlegrid restart", "idlegrid restart api scheduler"))
@click.argument("names", nargs=-1, metavar="[SERVICE]...")
@json_option
def restart(names: tuple[str, ...], as_json: bool) -> None:
    """Restart the grid's processes on this machine, one at a time, each ready before the next.

    Name services or processes as `ps` does; by default, the broker, the database and every service. Jobs run on,
    unless you name `worker`: a worker's jobs then run again.
    """
    restarted = LocalGrid(default_home()).restart(names, on_restart=lambda name: say(f"restarting {name}"))
    if as_json:
        print_json_list(restarted)


@click.command(epilog=examples("idlegrid serve api"))
@click.argument("service", type=click.Choice(sorted(SERVICES)))
def serve(service: str) -> None:
    """Run one service in the foreground, set up by IDLEGRID_* variables."""
    if os.name != "posix":
        raise UnavailableError("the grid's services run on Linux and macOS. Use WSL, or Docker Compose.")
    command = SERVICES[service].command()
    os.execv(command[0], command)


def _say_how_to_join(plan: Plan) -> None:
    options, url = plan.settings.options, plan.url_for_others(shared("api"))
    flag = " --plain-http" * options.plain_http
    if options.plain_http:
        say(
            f"warning: the grid listens on {options.listen} in plain HTTP, so whoever can watch the network can read "
            f"its tokens and files; `idlegrid up --listen {options.listen}` turns TLS on"
        )
    pinned = ", over TLS with an authority that their tokens pin" * options.has_private_authority
    say(f"Other machines reach the grid at {url}{pinned}.")
    ports = (str(plan.settings.ports[name]) for name, host in plan.hosts().items() if host == options.listen)
    say(f"A firewall must let them in at the ports {', '.join(ports)}.")
    say(f"For a worker: `idlegrid token create --role worker` here, `idlegrid worker start --join TOKEN{flag}` there.")
    say(f"For a user: `idlegrid user add NAME` here, `idlegrid login {url}{flag}` there.")
    if not options.advertise and not options.tls_cert:
        say(f"If they know this machine by another name than {plan.settings.host}: `idlegrid up --advertise NAME`.")
