from prometheus_client import Gauge

from idlegrid_model.addresses import WORKER_SOCKET_PATH
from idlegrid_model.tokens import ADMIN_USER, Caller, Role
from idlegrid_runtime.auth import Authenticator
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.service import Service
from idlegrid_worker_gateway.door import Door
from idlegrid_worker_gateway.flocks.keeper import FlockKeeper
from idlegrid_worker_gateway.roster import Roster
from idlegrid_worker_gateway.uplink import Uplink
from idlegrid_worker_gateway.volunteers.door import VolunteersDoor

_SOCKETS = Gauge("idlegrid_worker_sockets", "Workers that are connected to this gateway")


def setup(service: Service) -> None:
    authenticator = Authenticator(service.bus, service.directory, service.master_key)
    if service.settings.get("JOIN_TOKEN"):
        authenticator.preset(service.settings, "JOIN_TOKEN", Caller(ADMIN_USER, Role.WORKER))
    roster = Roster()
    uplink = Uplink(service.bus, roster)
    door = Door(roster, uplink, authenticator, service)
    _SOCKETS.set_function(lambda: len(roster.peers))
    service.web.router.add_get(WORKER_SOCKET_PATH, door.connect)
    service.web.add_routes(VolunteersDoor(roster, uplink, authenticator, service).routes())
    service.advertised.update(public_url=service.settings.public_url)
    service.duties += [uplink.run, authenticator.run]
    service.readiness["its lease"] = lambda: uplink.leased
    flocks = FlockKeeper(service)
    service.duties.append(flocks.run)
    service.on_stop += [uplink.drain, flocks.stop]


if __name__ == "__main__":
    run_service("worker-gateway", setup)
