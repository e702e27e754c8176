"""Orders and proposals, gathered into messages of a bounded size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from idlegrid_model import routes
from idlegrid_model.messages import Orders, Outgoing, Proposal, Proposals, Whereabouts
from idlegrid_model.protocol import Listen, Order

_PER_MESSAGE = 500
_PROBES_TO_AN_ORDER = 3

Addressed = tuple[Whereabouts, Order]


def to_gateways(orders: Iterable[Addressed]) -> list[Outgoing]:
    outgoing = []
    filling: dict[str, Orders] = {}
    room: defaultdict[str, float] = defaultdict(float)
    for to, order in orders:
        if room[to.gateway] <= 0:
            filling[to.gateway], room[to.gateway] = Orders([]), _PER_MESSAGE
            outgoing.append(Outgoing(routes.gateway(to.gateway), filling[to.gateway]))
        filling[to.gateway].orders.append((to.session, order))
        room[to.gateway] -= 1 + (len(order.probes) / _PROBES_TO_AN_ORDER if isinstance(order, Listen) else 0)
    return outgoing


def to_partitions(by_partition: Mapping[int, list[Proposal]]) -> list[Outgoing]:
    return [
        Outgoing(routes.partition(number), Proposals(proposals[start : start + _PER_MESSAGE]))
        for number, proposals in by_partition.items()
        for start in range(0, len(proposals), _PER_MESSAGE)
    ]
