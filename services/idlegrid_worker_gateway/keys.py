"""Gives a worker the key of an encrypted application with its jobs, so that the broker never carries one."""

from idlegrid_model.messages import Orders
from idlegrid_model.protocol import Assignment
from idlegrid_security.application_keys import application_key
from idlegrid_security.master_key import MasterKey


def add_keys(message: Orders, master_key: MasterKey) -> None:
    for _, order in message.orders:
        if isinstance(order, Assignment) and (key_id := order.template.key_id) is not None:
            order.key = application_key(master_key, order.owner, key_id)
