import importlib
import pkgutil

import idlegrid_model
from idlegrid_model.messages import Message
from idlegrid_runtime import codec


def kinds_of(base):
    for kind in base.__subclasses__():
        yield from (kind, *kinds_of(kind))


def test_every_message_of_the_model_can_be_read_and_no_two_share_a_name():
    for module in pkgutil.walk_packages(idlegrid_model.__path__, "idlegrid_model."):
        importlib.import_module(module.name)
    kinds = [kind for kind in kinds_of(Message) if kind.__module__.startswith("idlegrid_model.")]
    readable = {decoder.type for decoder in codec._DECODERS.values()}
    assert len(kinds) > 100
    assert [kind for kind in kinds if kind not in readable] == []
