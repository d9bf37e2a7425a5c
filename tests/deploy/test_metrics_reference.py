import re
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.parts import ROOT
from tests.sources.senders import http_server


def documented(page):
    """The labels of each metric that heads a row of a table."""
    rows = re.findall(r"(?m)^\| `(loadsel_\w+)(?:\{([\w,]+)\})?` \|", (ROOT / "docs" / page).read_text())
    return {name: set(filter(None, labels.split(","))) for name, labels in rows}


def exported(page):
    """The labels of each metric, or None for one that has no series."""
    return {
        family.name + "_total" * (family.type == "counter"): set(family.samples[0].labels)
        if family.samples
        else None
        for family in text_string_to_metric_families(page)
        if family.name.startswith("loadsel_") and not family.name.endswith("_created")
    }


def test_the_reference_has_every_metric_and_label_and_no_other(demo, start_daemon):
    # The demo has no sources, state folder, price or controls.
    with http_server(lambda request: b"players 3\ngo_goroutines 7\n") as target:
        scraping = start_daemon("run", "--scrape", target, "--poll-every", "1s", "--price", 1)
        later = datetime.now(UTC) + timedelta(hours=2)
        scraping.put("/v1/controls/floors", pool="default", servers=2, end=later.isoformat())
        scraping.put("/v1/controls/events", kind="patch", start=later.isoformat())
        page = scraping.metrics_with("loadsel_source_targets", "loadsel_source_dropped_samples_total")
    real = exported(page)
    real |= {
        name: labels for name, labels in exported(demo.get("/metrics").decode()).items() if labels is not None
    }
    assert documented("metrics.md") | documented("api.md") == real
    assert not documented("metrics.md").keys() & documented("api.md").keys()
