"""A snapshot, rendered once for every reader."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from prometheus_client import Metric

from loadsel.snapshot import Snapshot
from loadsel_adapters.advice_output import actions_json
from loadsel_adapters.forecast_output import features_json, forecasts_json
from loadsel_adapters.metrics_page import metrics_page

JSON_PAGES = {"/v1/forecasts": forecasts_json, "/v1/actions": actions_json, "/v1/features": features_json}
PATHS = ("/metrics", *JSON_PAGES)


class Page(NamedTuple):
    body: bytes
    content_type: str


def render(snapshot: Snapshot, health: Iterable[Metric]) -> dict[str, Page]:
    pages = {"/metrics": Page(metrics_page(snapshot, health), "text/plain; version=0.0.4; charset=utf-8")}
    for path, as_json in JSON_PAGES.items():
        pages[path] = Page(json.dumps(as_json(snapshot), allow_nan=False).encode(), "application/json")
    return pages
