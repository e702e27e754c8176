import asyncio
import re
import shutil
from pathlib import Path

from idlegrid_model.errors import InvalidError
from idlegrid_model.messages import Message
from idlegrid_model.storage import DescribeWarehouse, WarehouseStatus
from idlegrid_runtime import topology
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.service import Service
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.store import Store
from idlegrid_warehouse.catalogue import Catalogue
from idlegrid_warehouse.folder import Folder
from idlegrid_warehouse.transfers import Transfers

_TIDY_SECONDS = 3600


def setup(service: Service) -> None:
    settings = service.settings
    name = settings.get("WAREHOUSE_NAME", "main")
    if not re.fullmatch(r"[a-z0-9_-]{1,20}", name):
        raise InvalidError(f"IDLEGRID_WAREHOUSE_NAME has up to 20 small letters, digits, - and _, unlike {name!r}")
    folder = _open_folder(settings)
    catalogue = Catalogue(Store.from_settings(settings, f"warehouse_{name}"), folder)
    indexed = asyncio.Event()

    async def handle(message: Message) -> object:
        if isinstance(message, DescribeWarehouse):
            free = shutil.disk_usage(settings.require("WAREHOUSE_DIR")).free
            return WarehouseStatus(name=name, answers=True, storage="folder", free_bytes=free)
        return await catalogue.handle(message)

    async def answer_services() -> None:
        await despite_outages(catalogue.create_indexes)
        indexed.set()
        await service.bus.serve(await service.bus.open_inbox(topology.warehouse_inbox(name)), handle)

    async def tidy() -> None:
        while True:
            await asyncio.to_thread(folder.remove_abandoned_uploads)
            await asyncio.sleep(_TIDY_SECONDS)

    service.web.add_routes(Transfers(service.signer, folder, catalogue).routes(name))
    service.advertised.update(name=name, public_url=settings.public_url, internal_url=_internal_url(settings))
    service.duties += [answer_services, tidy]
    service.readiness["the database"] = indexed.is_set


def _open_folder(settings: Settings) -> Folder:
    try:
        return Folder(Path(settings.require("WAREHOUSE_DIR")))
    except OSError as error:
        raise InvalidError(f"IDLEGRID_WAREHOUSE_DIR cannot be used: {error}") from None


def _internal_url(settings: Settings) -> str:
    host, port = settings.listen
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return settings.get("INTERNAL_URL", f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}").rstrip(
        "/"
    )


if __name__ == "__main__":
    run_service("warehouse", setup)
