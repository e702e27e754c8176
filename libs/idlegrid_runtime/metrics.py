"""Prometheus metrics: the page, and the figures that every service has."""

import time
from collections.abc import Callable, Iterable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import REGISTRY, Counter, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

disable_created_metrics()  # type: ignore[no-untyped-call]

RECEIVED = Counter("idlegrid_messages_received", "Messages taken from the broker", ["type"])
SENT = Counter("idlegrid_messages_sent", "Messages that the broker confirmed", ["type"])
REFUSED = Counter("idlegrid_messages_refused", "Messages that could not be read or failed their handler")
_REQUESTS = Counter("idlegrid_http_requests", "HTTP requests answered", ["method", "route", "status"])
_REQUEST_SECONDS = Histogram("idlegrid_http_request_seconds", "Time to answer, waits and sockets included", ["route"])


class _Reading(Collector):
    def __init__(self, name: str, help: str, label: str, read: Callable[[], Mapping[str, float]]) -> None:
        self._name, self._help, self._label, self._read = name, help, label, read

    def describe(self) -> Iterable[Metric]:
        return [GaugeMetricFamily(self._name, self._help, labels=[self._label])]

    def collect(self) -> Iterable[Metric]:
        family = GaugeMetricFamily(self._name, self._help, labels=[self._label])
        for value, figure in self._read().items():
            family.add_metric([value], figure)
        return [family]


def gauge_by(name: str, help: str, label: str, read: Callable[[], Mapping[str, float]]) -> None:
    """A gauge with one label, which is worked out only when the page is read."""
    REGISTRY.register(_Reading(name, help, label, read))


async def show_metrics(request: web.Request) -> web.Response:
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})


@web.middleware
async def counting_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    began = time.monotonic()
    response = await handler(request)
    # Only what the service itself has named becomes a label, or strangers could make any number of series.
    resource = request.match_info.route.resource
    method, route = (request.method, resource.canonical) if resource else ("", "")
    _REQUESTS.labels(method, route, response.status).inc()
    _REQUEST_SECONDS.labels(route).observe(time.monotonic() - began)
    return response
