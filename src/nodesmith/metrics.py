"""How any layer contributes a metric.

A metric is declared as a constant, and holds no state. Its values go to the `Registry` that the calling task
inherited, so managers that share a process share nothing. Without a registry, every call does nothing.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import prometheus_client as prometheus

Labels = tuple[str, ...]
Readings = dict[Labels, float]
Source = Callable[[], Iterable[tuple[Labels, float]]]

prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    help: str
    labels: Labels = ()


@dataclass(frozen=True, eq=False)
class Sampled(Metric):
    """A metric that is read at each scrape, so a series goes when its subject does."""

    type: str = "gauge"

    def offer(self, source: Source) -> None:
        """Export what `source` gives, for as long as the calling task runs. Values with the same labels add up.

        `source` is called on the event loop, and must not block.
        """
        if (registry := _current.get()) and (task := asyncio.current_task()):
            sources = registry.sources.setdefault(self, [])
            sources.append(source)
            task.add_done_callback(lambda _: sources.remove(source))


@dataclass(frozen=True, eq=False)
class Counter(Metric):
    """A metric that only rises. Its series last as long as the process, so its labels must have few values."""

    def add(self, *labels: str, amount: float = 1) -> None:
        if registry := _current.get():
            registry.series(self, prometheus.Counter, labels).inc(amount)


@dataclass(frozen=True, eq=False)
class Histogram(Metric):
    buckets: tuple[float, ...] = ()

    def begin(self, *labels: str) -> None:
        """Export zeroes: `rate` does not see an observation that came with its series."""
        if registry := _current.get():
            registry.series(self, prometheus.Histogram, labels, buckets=self.buckets)

    def observe(self, value: float, *labels: str) -> None:
        if registry := _current.get():
            registry.series(self, prometheus.Histogram, labels, buckets=self.buckets).observe(value)


class Registry:
    """Holds the values of one manager's metrics."""

    def __init__(self) -> None:
        self.sources: dict[Sampled, list[Source]] = {}
        self.accumulated = prometheus.CollectorRegistry()  # any thread may collect it
        self._instruments: dict[Metric, Any] = {}

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Take the metrics of this task, and of those that it starts."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def read(self, metric: Sampled) -> Readings:
        readings: Readings = {}
        for source in self.sources.get(metric, ()):
            for labels, value in source():
                readings[labels] = readings.get(labels, 0) + value
        return readings

    def series(self, metric: Metric, kind: Callable[..., Any], labels: Labels, **options: object) -> Any:
        if metric not in self._instruments:
            self._instruments[metric] = kind(
                metric.name, metric.help, metric.labels, registry=self.accumulated, **options
            )
        return self._instruments[metric].labels(*labels) if labels else self._instruments[metric]


_current: ContextVar[Registry | None] = ContextVar("metrics", default=None)
