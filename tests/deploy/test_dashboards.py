"""Grafana is not run. Its part, filling in variables, is played here; Prometheus answers the queries."""

import json
import math
import re
import time

import pytest

from deploy.grafana.generate import FOLDER, files
from loadsel.times import SECOND, parse_duration
from tests.deploy.parts import ROOT, TOKEN, ask, shipped_prometheus
from tests.support import eventually

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
PICKS = {"pool": "crowded", "server": "full"}


@pytest.fixture(scope="module")
def prometheus(program, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    (folder / "loadsel_token").write_text(TOKEN)
    with shipped_prometheus(program, "prometheus.yml", folder, {"loadsel": demo}) as address:
        eventually(lambda: ask(address, "query", query="rate(loadsel_samples_accepted_total[1m])")["result"])
        yield address


def filled(text, values):
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], text)


def variables_of(dashboard, prometheus):
    values = {"__rate_interval": "1m"}
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        offered = ask(prometheus, f"label/{label}/values", **{"match[]": filled(series, values)})
        assert PICKS.get(label, offered[0]) in offered
        values[variable["name"]] = variable.get("allValue") or PICKS.get(label, offered[0])
    return values


def test_the_json_is_what_the_generator_writes():
    assert {path: path.read_text() for path in FOLDER.iterdir()} == files()


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_has_data(prometheus, name):
    values, empty = variables_of(DASHBOARDS[name], prometheus), []
    for panel in DASHBOARDS[name]["panels"]:
        for target in panel["targets"]:
            # A default would hide a misspelt name. It stays only for the moves into the full server.
            query = target["expr"].removesuffix(" or vector(0)")
            query = filled(query.replace('destination="$server"', 'destination="free"'), values)
            # Prometheus has only seconds of history, so an earlier forecast is asked for when it falls due.
            at = time.time() + (parse_duration(values["horizon"]) / SECOND if " offset " in query else 0)
            found = ask(prometheus, "query", query=query, time=at)["result"]
            if not found or not all(math.isfinite(float(series["value"][1])) for series in found):
                empty.append((panel["title"], query))
            for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
                assert all(label in series["metric"] for series in found), query
    assert empty == []


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_tile_the_page_and_follow_the_data_source(name):
    cells = []
    for panel in DASHBOARDS[name]["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += [(y + row) * 24 + x + column for row in range(height) for column in range(width)]
        assert {part["datasource"]["uid"] for part in [panel, *panel["targets"]]} == {"${datasource}"}
    assert sorted(cells) == list(range(len(cells)))


def test_the_queries_in_the_reference_have_data(prometheus):
    queries = re.findall(r"(?m)\? \| `(.+)` \|$", (ROOT / "docs" / "metrics.md").read_text())
    assert queries
    for query in queries:
        assert ask(prometheus, "query", query=query.partition(" offset ")[0])["result"], query


def test_no_alert_names_a_metric_that_the_daemon_lacks(prometheus):
    rules = [rule for group in ask(prometheus, "rules")["groups"] for rule in group["rules"]]
    named = {name for rule in rules for name in re.findall(r"\bloadsel_\w+", rule["query"])}
    assert named
    assert named <= set(ask(prometheus, "label/__name__/values"))

    def pending():
        return {
            (alert["labels"]["alertname"], alert["labels"].get("server"))
            for alert in ask(prometheus, "alerts")["alerts"]
        }

    eventually(lambda: ("LoadselOverloadAhead", "full") in pending())
