"""The way into one service for every live source: their shared mapping, and their health."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from prometheus_client import Counter, Gauge

from loadsel.errors import InputError
from loadsel.telemetry.batch import Batch
from loadsel_adapters.relabel.mapper import MARKED, UNMARKED, Mapped, Mapper, Mapping
from loadsel_daemon.service import Service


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


_INTAKES: WeakKeyDictionary[Service, Intake] = WeakKeyDictionary()


def intake_of(service: Service) -> Intake:
    if service not in _INTAKES:
        _INTAKES[service] = Intake(service)
    return _INTAKES[service]


async def deliver(
    service: Service, source: str, read: Callable[[], Mapped], all_or_none: bool = False
) -> None:
    """Count what was dropped, and store the rest.

    Bodies are read in order, or the sum of a report's first piece could replace that of all.
    """
    dropped: dict[str, int] = {}

    def noted() -> Batch:
        mapped = read()
        dropped.update(mapped.dropped)
        return mapped.batch

    try:
        await service.receive(noted, all_or_none)
    except InputError:
        if all_or_none:
            dropped.clear()
        raise
    finally:
        for reason, samples in dropped.items():
            intake_of(service).dropped.labels(source, reason).inc(samples)
