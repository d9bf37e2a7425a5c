"""OTLP metrics, as protobuf or JSON."""

import math
import sys
from collections.abc import Hashable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from loadsel.errors import InputError
from loadsel_adapters.push import Push
from loadsel_adapters.push.messages import MESSAGES
from loadsel_adapters.relabel.series import COUNT, STALE, SUM, WHOLE, Readings, Series

_DELTA, _NO_RECORDED_VALUE, _INVALID_ARGUMENT = 1, 1, 3


def parse_metrics(pushes: list[Push]) -> Readings:
    keys: list[Hashable] = []
    times, values = [], []
    for push in pushes:
        for resource in _request(push.body, push.dialect.endswith("json")).resource_metrics:
            shared = resource.resource.SerializeToString(deterministic=True)
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                for point, name, is_counter, part, value in _samples(metric):
                    # Labels stay bytes unless their series is new. WHOLE is NaN, which equals nothing.
                    own = tuple(map(KeyValue.SerializeToString, point.attributes[:]))
                    keys.append((name, shared, own, is_counter, None if part is WHOLE else part))
                    times.append(-(-point.time_unix_nano // 10**6) or push.time)
                    values.append(STALE if point.flags & _NO_RECORDED_VALUE else value)
    return Readings(keys, _series, np.array(times, np.int64), np.array(values, float))


def success(is_json: bool, rejected: int = 0, why: str = "") -> bytes:
    response = service.ExportMetricsServiceResponse()
    if why:
        response.partial_success.rejected_data_points = rejected
        response.partial_success.error_message = why
    return _encoded(response, is_json)


def failure(is_json: bool, why: str) -> bytes:
    return _encoded(MESSAGES["Status"](code=_INVALID_ARGUMENT, message=why), is_json)


def _encoded(message: Any, is_json: bool) -> bytes:
    return bytes(json_format.MessageToJson(message).encode() if is_json else message.SerializeToString())


def _request(body: bytes, is_json: bool) -> Any:
    request = service.ExportMetricsServiceRequest()
    try:
        if is_json:
            return json_format.Parse(body or b"{}", request, ignore_unknown_fields=True)
        return request.FromString(body)
    except (DecodeError, json_format.ParseError, UnicodeDecodeError) as error:
        raise InputError(f"body: this is not an OTLP metrics request ({error!s:.120})") from None


def _samples(metric: Any) -> Iterator[tuple[Any, str, bool, float, float]]:
    """Each point's numbers, as: the point, a name, whether it counts up, a histogram's part, the value."""
    if not (form := metric.WhichOneof("data")):
        return
    data = getattr(metric, form)
    is_delta = form not in ("gauge", "summary") and data.aggregation_temporality == _DELTA
    is_counter = not is_delta and form != "gauge" and (form != "sum" or data.is_monotonic)
    for point in data.data_points[:]:
        seconds = (point.time_unix_nano - point.start_time_unix_nano) / 1e9 if is_delta else 1
        if is_delta and not (point.start_time_unix_nano and seconds > 0):
            if form == "sum":
                continue  # a change over an unknown time has no rate
            seconds = 1  # a mean and a quantile do not depend on it
        for part, value in _parts(form, point):
            yield point, metric.name, is_counter, part, value / seconds
        for each in point.quantile_values if form == "summary" else ():
            yield point, f"{metric.name}_p{100 * each.quantile:g}", False, WHOLE, each.value


def _parts(form: str, point: Any) -> list[tuple[float, float]]:
    if form in ("gauge", "sum"):
        return [(WHOLE, getattr(point, which) if (which := point.WhichOneof("value")) else math.nan)]
    parts = [
        (COUNT, point.count),
        *([(SUM, point.sum)] if form == "summary" or point.HasField("sum") else []),
    ]
    if form == "histogram":
        bounds = [*filter(math.isfinite, point.explicit_bounds), sys.float_info.max]
        parts += zip(bounds, accumulate(point.bucket_counts), strict=False)
    return parts


def _labels(attributes: Any) -> dict[str, str]:
    plain = ("string_value", "int_value", "bool_value", "double_value")
    kinds = ((each, each.value.WhichOneof("value")) for each in attributes)
    return {each.key: str(getattr(each.value, kind)) for each, kind in kinds if kind in plain}


def _series(key: Any, at: int) -> Series:
    name, shared, own, is_counter, part = key
    labels = _labels([*Resource.FromString(shared).attributes, *map(KeyValue.FromString, own)])
    return Series(name, labels, is_counter, part=WHOLE if part is None else part)
