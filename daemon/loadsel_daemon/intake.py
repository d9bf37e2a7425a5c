"""The way into one service for every live source: their shared mapping, and their health."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

from prometheus_client import Counter, Gauge

from loadsel_adapters.mapping.mapper import MARKED, UNMARKED, Mapped, Mapper, Mapping
from loadsel_daemon.service import Result, Service


class Intake:
    def __init__(self, service: Service) -> None:
        self.mapping = Mapping(service.config)
        self.remote_write = Mapper(self.mapping, MARKED)
        self.influx, self.otlp = Mapper(self.mapping, UNMARKED), Mapper(self.mapping, UNMARKED)
        self.metric_types: dict[str, str] = {}  # remote write 1.0 sends them apart from the samples
        self.dropped = Counter(
            "loadsel_source_dropped_samples",
            "Samples that the mapping left out.",
            ["source", "reason"],
            registry=service.health,
        )
        self.targets = Gauge(
            "loadsel_source_targets",
            "Polled targets, up or down.",
            ["source", "state"],
            registry=service.health,
        )
        self._thread = ThreadPoolExecutor(1, "intake")

    async def in_turn(self, read: Callable[[], Result]) -> Result:
        """Read pushed bodies in order, or the sum of a report's first piece could replace that of all."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, read)


_INTAKES: WeakKeyDictionary[Service, Intake] = WeakKeyDictionary()


def intake_of(service: Service) -> Intake:
    if service not in _INTAKES:
        _INTAKES[service] = Intake(service)
    return _INTAKES[service]


async def deliver(service: Service, source: str, mapped: Mapped) -> None:
    """Count what was dropped, and store the rest."""
    for reason, samples in mapped.dropped.items():
        intake_of(service).dropped.labels(source, reason).inc(samples)
    if mapped.batch.num_rows:
        await service.ingest(mapped.batch)
