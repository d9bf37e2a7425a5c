"""A snapshot as a Prometheus page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from loadsel.snapshot import Snapshot
from loadsel_adapters.advice_output import advice_metrics
from loadsel_adapters.forecast_output import forecast_metrics


def metrics_page(snapshot: Snapshot, health: Iterable[Metric] = ()) -> bytes:
    families = [*forecast_metrics(snapshot), *advice_metrics(snapshot), *_intake_metrics(snapshot), *health]
    return generate_latest(_Families(families))


@dataclass
class _Families:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _intake_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "loadsel_cycle_timestamp_seconds", "When this page was made.", snapshot.time / 1000
    )
    yield CounterMetricFamily("loadsel_samples_accepted", "Samples taken in.", snapshot.accepted)
    skipped = CounterMetricFamily("loadsel_samples_skipped", "Samples that were not used.", labels=["reason"])
    for reason, count in snapshot.skipped.items():
        skipped.add_metric([reason], count)
    yield skipped
