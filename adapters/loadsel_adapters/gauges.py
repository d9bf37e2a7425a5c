"""A short way to state a family of gauges."""

from collections.abc import Iterable, Sequence
from typing import Any

from prometheus_client.core import GaugeMetricFamily


def gauges(
    name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]
) -> GaugeMetricFamily:
    """Each row holds the values of the labels, then the value of the gauge."""
    family = GaugeMetricFamily(f"loadsel_{name}", meaning, labels=labels)
    for *values, value in rows:
        family.add_metric(values, value)
    return family
