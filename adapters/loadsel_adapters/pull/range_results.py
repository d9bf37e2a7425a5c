"""Series as JSON: the results of Prometheus's queries, and VictoriaMetrics' exports."""

from typing import Any

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.errors import InputError
from loadsel.times import SECOND
from loadsel_adapters.relabel.series import History, Series, histograms_among, prometheus_series


def histories_in(results: list[dict[str, Any]], unnamed: str, types: dict[str, str]) -> list[History]:
    """Each result's series, times and values. PromQL's functions drop names; `unnamed` stands in."""
    try:
        types = histograms_among(result["metric"].get("__name__", "") for result in results) | types
        return [(_series(result["metric"], unnamed, types), *_samples(result)) for result in results]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise InputError(
            'give each series "metric" and "values", as Prometheus and VictoriaMetrics do'
        ) from None


def _series(metric: dict[str, Any], unnamed: str, types: dict[str, str]) -> Series | str:
    labels = {label: str(value) for label, value in metric.items() if label != "__name__"}
    return (
        prometheus_series(metric["__name__"], labels, types)
        if "__name__" in metric
        else Series(unnamed, labels)
    )


def _samples(result: dict[str, Any]) -> tuple[Ints, Floats]:
    if "timestamps" in result:
        time, value = np.array(result["timestamps"], np.int64), np.array(result["values"], float)
        if time.shape != value.shape or time.ndim != 1:
            raise ValueError("uneven")
        return time, value
    if "histograms" in result:  # native ones, which are not read
        result = {"values": []} | result
    pairs = [result["value"]] if "value" in result else result["values"]
    seconds = np.array([pair[0] for pair in pairs], float)
    return np.round(seconds * SECOND).astype(np.int64), np.array([float(pair[1]) for pair in pairs])
