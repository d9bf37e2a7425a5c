"""A snapshot as a Prometheus page."""

from dataclasses import dataclass

from prometheus_client import Metric, generate_latest

from loadsel.snapshot import Snapshot
from loadsel.times import SECOND
from loadsel_adapters.advice_output import advice_metrics
from loadsel_adapters.forecast_output import forecast_metrics
from loadsel_adapters.gauges import Gauges, gauges


def metrics_page(snapshot: Snapshot) -> bytes:
    made = gauges("cycle_timestamp_seconds", "When this advice was made.", [], [[snapshot.time / SECOND]])
    return b"".join(map(_text, [*forecast_metrics(snapshot), *advice_metrics(snapshot), made]))


def _text(family: Metric) -> bytes:
    return (
        family.text.encode(errors="replace") if isinstance(family, Gauges) else generate_latest(_One(family))
    )


@dataclass
class _One:
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]
