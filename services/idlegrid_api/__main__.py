from idlegrid_api.auditor import Auditor
from idlegrid_api.caches.owners import Owners
from idlegrid_api.call import Grid
from idlegrid_api.catalog import describe_workflow_files, endpoints
from idlegrid_api.console.serving import Console
from idlegrid_api.drafts.readers import READERS, Readers
from idlegrid_api.gate import DEFAULT_REQUEST_RATE, Gate
from idlegrid_api.queues.broker import Broker
from idlegrid_api.queues.census import QueueMetrics
from idlegrid_api.rates import parse_request_rate
from idlegrid_api.submitting.foresight import Foresight
from idlegrid_api.submitting.storage_quotas import StorageQuotas
from idlegrid_api.watchers import Watchers
from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.tokens import ADMIN_USER, Caller, Role
from idlegrid_runtime.auth import Authenticator
from idlegrid_runtime.authorities import signing_authorities
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.service import Service


def setup(service: Service) -> None:
    authenticator = Authenticator(service.bus, service.directory, service.master_key)
    authenticator.preset(service.settings, "BOOTSTRAP_TOKEN", Caller(ADMIN_USER, Role.ADMIN))
    rate = parse_request_rate(service.settings.get("REQUEST_RATE", str(DEFAULT_REQUEST_RATE)))
    gate = Gate(authenticator, rate, service.settings.secret("BOOTSTRAP_TOKEN"))
    warehouses = service.use_warehouses()
    grid = Grid(
        auditor=Auditor(service.bus),
        owners=Owners(),
        storage_quotas=StorageQuotas(service.bus, warehouses),
        bus=service.bus,
        directory=service.directory,
        warehouses=warehouses,
        watchers=Watchers(service.bus),
        foresight=Foresight(service.bus),
        broker=Broker(service.settings),
        signer=service.signer,
        authenticator=authenticator,
        master_key=service.master_key,
        signing_authorities=signing_authorities(service),
        tls_pin=service.settings.get("TLS_PIN") or None,
        tls_ca_file=service.settings.trust.ca_file,
    )
    for endpoint in endpoints:
        service.web.router.add_route(endpoint.method, API_PREFIX + endpoint.pattern, endpoint.handler(grid, gate))
    service.web.router.add_get("/workflow.schema.json", describe_workflow_files)
    service.web.add_routes(Console(service.directory).routes())
    service.web.middlewares.append(QueueMetrics(grid.broker, service.directory).middleware)
    service.web.middlewares.append(authenticator.middleware)
    service.duties += [grid.watchers.run, authenticator.run]
    service.web[READERS] = readers = Readers()
    service.on_stop += [grid.watchers.close, readers.close]
    service.readiness["a worker gateway"] = lambda: service.directory.knows("worker-gateway")


if __name__ == "__main__":
    run_service("api", setup)
