"""The readings in a JSON document, wherever they lie and however its rows are written."""

import json

import pytest

from loadsel.errors import InputError
from loadsel_adapters.files.tables import read_table
from tests.sources.recordings import T, trace

TIMES = [T, T + 300, T + 600]
ISO = [f"2026-03-13T18:{minute:02}:00Z" for minute in (0, 5, 10)]
LATER = "2026-03-13T18:20:00Z"
LOADS = {"amber": [31, 34, 38], "cinder": [7, 8, 9]}
AMBER = LOADS["amber"]
ROWS = [{"time": t, "players": n} for t, n in zip(ISO, AMBER, strict=True)]
FLEET = [[t, server, loads[at]] for at, t in enumerate(TIMES) for server, loads in LOADS.items()]
HEADER = ["time", "server", "players"]


def pairs(values, times=TIMES):
    return [list(pair) for pair in zip(times, values, strict=True)]


def objects(values, time="time", value="players", times=ISO):
    return [{time: t, value: n} for t, n in pairs(values, times)]


def result(values, **labels):
    return {"status": "success", "data": {"result": [{"metric": labels, "values": pairs(values)}]}}


def now(at):
    return {server: loads[at] for server, loads in LOADS.items()}


@pytest.fixture
def read(tmp_path):
    def read(*values, **settings):
        (tmp_path / "amber.json").write_text("\n".join(map(json.dumps, values)))
        return trace(tmp_path / "amber.json", **settings)

    return read


def loads(rows):
    return [[row["timestamp"], row["server"], row["players"]] for row in rows]


ONE_SERVER = {
    "an envelope with a time": {"timestamp": LATER, "count": 3, "history": ROWS},
    "an envelope with the latest load": {"time": LATER, "players": 40, "past": ROWS},
    "other names": {"generated_at": LATER, "keep_days": 30, "samples": objects(AMBER, "recorded_at")},
    "deep, beside metadata": {"a": {"b": {"c": ROWS}}, "meta": {"code": 200, "head": {"date": LATER}}},
    "beside a longer list": {"maps": [{"name": f"m{n}", "size": n} for n in range(9)], "log": ROWS},
    "beside a list as long": {"log": ROWS, "tags": ["a", "b", "c"]},
    "beside events": {"events": objects("abcd", value="text", times=[*ISO, LATER]), "log": ROWS},
    "pairs": pairs(AMBER, [1000 * t for t in TIMES]),
    "pairs under a key": {"success": True, "data": {"start": T, "step": 300, "values": pairs(AMBER)}},
    "keyed by time": {t: {"PlayerCount": n, "TPS": 20} for t, n in pairs(AMBER, ISO)},
    "values keyed by Unix time": {"history": dict(pairs(AMBER))},
    "keyed by anything": {f"-Nx{at}": row for at, row in enumerate(ROWS)},
    "lists side by side": {"unit": "players", "t": TIMES, "players": AMBER},
    "points": {"points": objects(AMBER, "x", "y", TIMES)},
    "a list for each metric": {"players": pairs(AMBER), "mspt": pairs([1, 2, 3])},
    "attributes": {
        "data": [{"type": "point", "attributes": row} for row in objects(AMBER, "timestamp", "value")]
    },
    "pages": [{"page": 1, "items": ROWS[:2]}, {"page": 2, "items": ROWS[2:]}],
    "days": {"2026-03-12": ROWS[:1], "2026-03-13": ROWS[1:]},
    "rows with lists of players": [row | {"list": [{"name": n, "ping": 9} for n in "ab"]} for row in ROWS],
    "columns by row number": {"time": dict(enumerate(ISO)), "players": dict(enumerate(AMBER))},
    "a list of columns": [TIMES, AMBER],
    "a start and a step": {"data": {"start": T, "step": 300, "values": AMBER}},
    "keyed by time, beside a remark": {"updated": LATER} | dict(pairs(AMBER, ISO)),
    "keyed by day and hour": {"2026-03-13": dict(pairs(AMBER, ["18:00", "18:05", "18:10"]))},
    "wrapped values": [{"time": {"$date": t}, "players": {"N": str(n)}} for t, n in pairs(AMBER, ISO)],
    "beside summaries": {"hourly": ROWS, "30d": ROWS[:2], "peaks": ROWS[1:]},
}
TWO_SERVERS = {
    "labelled lists": {
        "MetricDataResults": [
            {"Id": f"m{len(s)}", "Label": s, "Timestamps": ISO, "Values": v, "StatusCode": "Complete"}
            for s, v in LOADS.items()
        ],
        "Messages": [],
    },
    "values before times": [
        {"target": s, "datapoints": [p[::-1] for p in pairs(v)]} for s, v in LOADS.items()
    ],
    "a history in each": {
        "servers": [{"name": s, "slots": 99, "history": objects(v)} for s, v in LOADS.items()]
    },
    "an unusual name": [{"box": s, "history": objects(v)} for s, v in LOADS.items()],
    "keyed by server": {s: objects(v) for s, v in LOADS.items()},
    "keyed by server and metric": {s: {"players": pairs(v), "cpu": pairs(v)} for s, v in LOADS.items()},
    "keyed by metric and server": {m: {s: pairs(v) for s, v in LOADS.items()} for m in ("players", "cpu")},
    "keyed by server and time": {s: dict(pairs(v)) for s, v in LOADS.items()},
    "keyed by time and server": {t: now(at) for at, t in enumerate(ISO)},
    "objects by time and server": {
        t: {s: {"players": n} for s, n in now(at).items()} for at, t in enumerate(ISO)
    },
    "snapshots": [
        {
            "time": t,
            "players": 99,
            "servers": [{"name": s, "players": n, "since": LATER} for s, n in now(at).items()],
        }
        for at, t in enumerate(ISO)
    ],
    "snapshots by key": [
        {"ts": t, "servers": {s: {"online": n} for s, n in now(at).items()}} for at, t in enumerate(TIMES)
    ],
    "a header and rows": {"meta": [{"name": name} for name in HEADER], "data": FLEET, "rows": 6},
    "a header as the first row": {"range": "A1:C7", "values": [HEADER, *FLEET]},
    "rows with no header": FLEET,
    "an index and rows": {
        "columns": list(LOADS),
        "index": TIMES,
        "data": [[*now(at).values()] for at in range(3)],
    },
    "tagged series": {
        "results": [
            {
                "series": [
                    {
                        "name": "game",
                        "tags": {"host": s},
                        "columns": ["time", "players"],
                        "values": pairs(v, ISO),
                    }
                    for s, v in LOADS.items()
                ]
            }
        ]
    },
    "one axis": {"labels": ISO, "datasets": [{"label": s, "data": v} for s, v in LOADS.items()]},
    "one axis, and keys": {"timestamps": TIMES, "series": LOADS},
    "beside their total": {"total": pairs([38, 42, 47])} | {s: pairs(v) for s, v in LOADS.items()},
    "named somewhere nearby": [
        {"schema": {"ref": "A", "fields": [{}, {"labels": {"instance": s}}]}, "data": [TIMES, v]}
        for s, v in LOADS.items()
    ],
    "named in a list": {
        "name": "fleet",
        "result": [{"dimensions": [s], "timestamps": TIMES, "values": v} for s, v in LOADS.items()],
    },
    "grouped by region": {
        region: [row | {"server": s} for row in objects(v)]
        for region, (s, v) in zip(("eu", "us"), LOADS.items(), strict=True)
    },
    "paths, repeated in tags": [
        {"target": f"{s}.{m}", "tags": {"name": f"{s}.{m}"}, "datapoints": [p[::-1] for p in pairs(v)]}
        for s, v in LOADS.items()
        for m in ("players", "cpu")
    ],
    "buckets in buckets": {
        "buckets": [
            {"key": s, "by_time": {"buckets": objects(v, "key", times=TIMES)}} for s, v in LOADS.items()
        ]
    },
    "a query's result under each key": {s: result(v, __name__="players", server=s) for s, v in LOADS.items()},
    "search hits": {
        "took": 3,
        "hits": {"hits": [{"_source": dict(zip(HEADER, r, strict=True))} for r in FLEET]},
    },
}


@pytest.mark.parametrize("shape", ONE_SERVER)
def test_one_servers_readings(read, shape):
    assert loads(read(ONE_SERVER[shape])) == FLEET[::2]


@pytest.mark.parametrize("shape", TWO_SERVERS)
def test_two_servers_readings(read, shape):
    assert loads(read(TWO_SERVERS[shape])) == FLEET


def test_a_line_for_each_row_or_page(read):
    assert loads(read(*FLEET)) == loads(read(*TWO_SERVERS["snapshots"])) == FLEET
    assert loads(read({"data": ROWS[:1]}, {"data": ROWS[1:]})) == FLEET[::2]


def test_an_envelope_gives_its_label_and_nothing_else(read):
    points = objects(AMBER, "Timestamp", "Average")
    response = {"HTTPStatusCode": 200, "HTTPHeaders": {"date": "Fri, 13 Mar 2026 18:20:00 GMT"}}
    rows = read({"Label": "Sessions", "state": "ok", "Datapoints": points, "ResponseMetadata": response})
    assert rows == [{"timestamp": t, "server": "Sessions", "Average": n} for t, n in pairs(AMBER)]


def test_lists_with_no_names_are_numbered(read, caplog):
    for document in ([pairs(v) for v in LOADS.values()], {"t": TIMES, "graph": [*LOADS.values()]}):
        assert loads(read(document))[:2] == [[T, "series 1", 31], [T, "series 2", 7]]
    assert "numbered" in caplog.text


def test_polls_of_a_moving_window_are_not_taken_as_servers(read):
    polls = [{"data": [[T + 300 * n, 5], [T + 300 * (n + 1), 4]]} for n in range(6)]
    with pytest.raises(InputError, match="same time and server differ"):
        read(*polls)


def test_what_is_part_of_the_readings_is_not_called_left_out(read, caplog):
    assert loads(read({"edges": [{"node": row} for row in ROWS]})) == FLEET[::2]
    assert not caplog.text


@pytest.mark.parametrize("gap", ["\n", "", ",\n", " \n\n", ' // a "remark}\n', ", // more\n"])
def test_values_may_be_joined_in_any_way_and_their_text_is_untouched(tmp_path, gap):
    servers = ["a}{b", "http://c", 'd"] [', "\\ud83d", "\N{GRINNING FACE}", "cut \ud83d"]
    rows = [json.dumps({"time": T, "server": s, "up": True, "cpu": float("nan")}) for s in servers]
    (tmp_path / "a.json").write_text(gap.join([*rows, ""]))
    found = trace(tmp_path / "a.json")
    assert {(row["server"], row["up"]) for row in found} == {(s, 1) for s in [*servers[:-1], "cut ?"]}


def test_the_first_reading_may_be_missing(read):
    rows = read({"Datapoints": objects(["n/a", 2, 3], value="Average")})
    assert [(row["server"], row["Average"]) for row in rows] == [("amber", None), ("amber", 2), ("amber", 3)]


def test_a_single_reading_is_not_its_envelope(read):
    assert loads(read({"timestamp": LATER, "players": 1, "history": ROWS[:1]})) == FLEET[:1]
    assert loads(read({"time": T, "server": "a", "players": None, "list": []})) == [[T, "a", None]]
    assert loads(read(ROWS[0] | {"motd": ["a", "b"]})) == FLEET[:1]


def test_other_readings_are_pointed_out_and_can_be_picked(read, caplog):
    document = {"load": ROWS, "machine": objects([1, 2, 3], value="cpu")}
    assert loads(read(document)) == FLEET[::2]
    assert "left out machine" in caplog.text
    assert [row["cpu"] for row in read(document, table="machine")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (
            {"start": 1000 * T, "step": 300, "values": AMBER},
            "no list in this JSON has both",
        ),
        ({"status": "error", "errorType": "bad_data", "error": "parse error"}, "failed query .parse error"),
        ({"status": "success", "data": {"resultType": "matrix", "result": []}}, "no list"),
        ([], "no rows"),
    ],
)
def test_a_document_without_readings_is_refused(read, document, cause):
    with pytest.raises(InputError, match=cause):
        read(document)


def test_a_table_needs_no_times_to_be_ranked(tmp_path):
    rows = [{"a": n, "b": 2 * n} for n in range(3)]
    for document in (rows, {"made": LATER, "n": 3, "data": rows}, {"a": [0, 1, 2], "b": [0, 2, 4]}):
        (tmp_path / "t.json").write_text(json.dumps(document))
        assert read_table(tmp_path / "t.json").to_pylist() == rows


@pytest.mark.parametrize("labels", [{"server": "amber"}, {"server": "amber", "__name__": "players"}])
def test_results_that_only_their_keys_tell_apart_are_not_mixed(read, labels):
    document = {"test": result([1, 2, 3], **labels), "live": result(AMBER, **labels)}
    with pytest.raises(InputError, match=r"pick one of test\.data\.result, live\.data\.result with --table"):
        read(document)
    assert loads(read(document, table="live.data.result")) == FLEET[::2]


def test_a_list_that_does_not_fit_the_times_is_pointed_out(read, caplog):
    assert loads(read({"time": TIMES, "amber": AMBER, "cinder": [7, 8]})) == FLEET[::2]
    assert "Left out numbers in 'cinder'" in caplog.text
