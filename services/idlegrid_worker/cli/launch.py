"""Takes the worker's folder, finds its sandbox and its container engine, and hands over to the agent."""

import os
from typing import NoReturn

from idlegrid_worker.cli.options import Options
from idlegrid_worker.cli.plan import Plan
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.folder import Folder
from idlegrid_worker.isolation import Isolation, choose_isolation
from idlegrid_worker.machine.engines import Engine, detect_engine
from idlegrid_worker.machine.pythons import python_attributes, pythons_for_jobs
from idlegrid_worker.main import work
from idlegrid_worker.owner.panel import Panel, remember
from idlegrid_worker.owner.senses import instruments
from idlegrid_worker.owner.status import Setup
from idlegrid_worker.owner.watch import Owner
from idlegrid_worker.peers.options import PeerOptions
from idlegrid_worker.settings import Settings


def launch(options: Options, plan: Plan) -> NoReturn:
    """Raises InvalidError."""
    chosen_by = "--dir" if options.directory else "--name or --dir"
    folder = Folder(plan.folder, plan.address, plan.token.digest, chosen_by=chosen_by)
    with folder.claimed():
        remember(folder.root)
        allowance = plan.policy.allowance(plan.ad.memory)
        secrets = [options.join_file] if options.join_file else []
        isolation = choose_isolation(
            options.sandbox, options.share, folder.root, allows_network=allowance.network, secrets=secrets
        )
        engine = detect_engine(options.containers, folder.root, options.share, secrets)
        plan.ad.attributes |= isolation.attributes | engine.attributes | python_attributes(pythons_for_jobs(isolation))
        plan.ad.has_bash &= isolation.has_bash(os.environ)
        settings = Settings(
            url=plan.address,
            identity=Identity(folder.root, plan.ad.name, plan.address, plan.token),
            ad=plan.ad,
            folder=folder,
            cache_size=options.cache_size,
            disk=plan.disk,
            gpus=plan.gpus,
            isolation=isolation,
            allowance=allowance,
            engine=engine,
            owner=_owner(plan, Panel(folder.root), isolation, engine),
            peers=PeerOptions(options.mpi_ports, options.mpi_address),
        )
        work(settings, plan.trust, options.log_level)


def _owner(plan: Plan, panel: Panel, isolation: Isolation, engine: Engine) -> Owner:
    policy = plan.policy
    setup = Setup(
        name=plan.ad.name,
        url=plan.address,
        cpus=plan.ad.cpus,
        memory=plan.ad.memory,
        policy=policy.name,
        sandbox=isolation.name,
        sandbox_summary=isolation.summary,
        containers=engine.summary,
        needs=policy.needs,
        idle_probes=policy.probes,
        displays=policy.displays,
    )
    tools = instruments(policy.needs, policy.probes, policy.displays, panel.folder)
    return Owner(policy, plan.rules, tools, panel, setup)
