"""A flock's bridge runs beside the services, from where the grid's public addresses may be out of reach."""

from idlegrid_runtime.signing import GRID_OWNER, Access, Shelf
from idlegrid_runtime.warehouses import Warehouses


class InnerWarehouses(Warehouses):
    def addresses(self, access: Access, shelf: Shelf, name: str, owner: str = GRID_OWNER) -> list[str]:
        places = dict.fromkeys((each.internal_url, each.name) for each in self.contacts.in_order(name))
        return [url + self._signer.sign(access, warehouse, shelf, name, owner) for url, warehouse in places]
