from idlegrid_api.call import Grid
from idlegrid_api.catalog import endpoints
from idlegrid_api.watchers import Watchers
from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.tokens import ADMIN_USER, Caller, Role
from idlegrid_runtime.auth import Authenticator
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.service import Service


def setup(service: Service) -> None:
    authenticator = Authenticator(service.bus, service.directory)
    authenticator.preset(service.settings, "BOOTSTRAP_TOKEN", Caller(ADMIN_USER, Role.ADMIN))
    grid = Grid(service.bus, service.directory, service.use_warehouses(), Watchers(service.bus), service.stopping)
    for endpoint in endpoints:
        service.web.router.add_route(
            endpoint.method, API_PREFIX + endpoint.pattern, endpoint.handler(grid, authenticator)
        )
    service.duties.append(grid.watchers.run)
    service.readiness["a worker gateway"] = lambda: service.directory.knows("worker-gateway")


if __name__ == "__main__":
    run_service("api", setup)
