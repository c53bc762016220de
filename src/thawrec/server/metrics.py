"""Prometheus metrics and the access log. Both know a request only by its route, status and duration."""

import os
from collections.abc import Awaitable, Collection, Iterator
from functools import cache
from time import perf_counter

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from thawrec.server.live import LiveModel
from thawrec.server.problems import log

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where prometheus_client keeps the counts of several workers


class Metrics:
    def __init__(self, live: LiveModel) -> None:
        self._live, self._registry = live, CollectorRegistry()
        shared = SHARED_FOLDER in os.environ
        seconds = Histogram(
            "thawrec_request_seconds",
            "Time from a request's headers to its response.",
            ["route", "status"],
            registry=None if shared else self._registry,
            buckets=BUCKETS,
        )
        self.seconds = cache(seconds.labels)
        if shared:
            MultiProcessCollector(self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Every worker follows the same folder, so any one can speak for the model."""
        state = self._live.model.state
        for name, meaning, value in (
            ("items", "Items in the model, hidden ones too.", len(state.catalogue)),
            ("fitted_timestamp_seconds", "When the model's data was read.", state.recipe.read_at / 1e9),
            ("refused", "1 if the folder's newest model can't be loaded.", self._live.refused is not None),
        ):
            yield GaugeMetricFamily(f"thawrec_model_{name}", meaning, float(value))

    def text(self) -> bytes:
        return generate_latest(self._registry)


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Collection[str], access_log: bool) -> None:
        self._app, self._seconds, self._routes, self._access_log = app, metrics.seconds, routes, access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = perf_counter()

        def counting(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                route, seconds = scope["path"] if scope["path"] in self._routes else "other", perf_counter() - start
                self._seconds(route, message["status"]).observe(seconds)
                if self._access_log:
                    log.info("%s %d %.1f ms", route, message["status"], 1000 * seconds)
            return send(message)

        await self._app(scope, receive, counting)
