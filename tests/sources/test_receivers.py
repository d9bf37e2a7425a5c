"""Each receiver's answers, as its senders expect them."""

import asyncio
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loadsel_adapters.push.messages import MESSAGES
from loadsel_daemon.config import Config
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.http.app import build_app
from loadsel_daemon.service import Service
from tests.sources.senders import Sample, influx_lines, otlp_request, tick, write_v1, write_v2
from tests.support import arrow_stream

SAMPLES = [Sample("players", {"server": name}, tick(1), count) for name, count in (("a", 3.0), ("b", 0.0))]
PROTOBUF = {"Content-Type": "application/x-protobuf"}
V1 = PROTOBUF | {"Content-Encoding": "snappy"}
V2 = V1 | {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
TEXT = {"Content-Type": "text/plain"}
WRITTEN = "X-Prometheus-Remote-Write-Samples-Written"
REQUESTS = [
    ("/api/v1/write", V1, write_v1(SAMPLES), 204),
    ("/api/v1/write", V2, write_v2(SAMPLES), 204),
    ("/write?db=x", {"Content-Type": "application/octet-stream"}, influx_lines(SAMPLES), 204),
    ("/api/v2/write", TEXT | {"Content-Encoding": "gzip"}, gzip.compress(influx_lines(SAMPLES)), 204),
    ("/v1/metrics", PROTOBUF, otlp_request(SAMPLES), 200),
]
each_request = pytest.mark.parametrize(
    ("path", "headers", "body", "status"), REQUESTS, ids=["1.0", "2.0", "influx 1", "influx 2", "otlp"]
)


@pytest.fixture
def service():
    return Service(Config.checked({}), lambda: tick(2))


@pytest.fixture
async def client(aiohttp_client, service):
    return await aiohttp_client(build_app(service))


@pytest.fixture
def post(client):
    return lambda path, headers, body: client.post(path, data=body, headers=headers)


def as_rows(samples):
    return [{"timestamp": at / 1000, name: value, **labels} for name, labels, at, value in samples]


async def history(client):
    return pq.read_table(io.BytesIO(await (await client.get("/v1/history")).read())).to_pylist()


async def stored(client):
    return {row["server"]: row["players"] for row in await history(client)}


@each_request
async def test_samples_are_stored(post, client, path, headers, body, status):
    response = await post(path, headers, body)
    assert (response.status, await response.read()) == (status, b"")
    assert response.headers.get(WRITTEN) == ("2" if headers == V2 else None)
    assert await stored(client) == {"a": 3, "b": 0}


@each_request
async def test_nonsense_is_refused_for_good(post, path, headers, body, status):
    response = await post(path, headers, b"\xff\xfe nonsense")
    assert response.status == 400
    assert response.headers.get(WRITTEN) == ("0" if headers == V2 else None)


@each_request
async def test_overload_asks_for_a_retry(post, client, service, monkeypatch, path, headers, body, status):
    def refuse(batch, now):
        raise UnavailableError("overload", "later")

    with monkeypatch.context() as patch:
        patch.setattr(service.advisor, "validate", refuse)
        assert (await post(path, headers, body)).status == 503
    assert (await post(path, headers, body)).status == status
    assert await stored(client) == {"a": 3, "b": 0}


@pytest.mark.parametrize("path", ["/api/v1/write", "/v1/metrics"])
async def test_an_unknown_format_gets_415(post, path):
    assert (await post(path, TEXT, b"")).status == 415


@pytest.mark.parametrize(("path", "status"), [("/write", 400), ("/api/v2/write", 422)])
async def test_influx_keeps_the_sound_lines_and_names_the_others(post, client, path, status):
    response = await post(
        f"{path}?precision=ms", TEXT, f"game,server=a players=4i {tick(1)}\noops\n".encode()
    )
    assert response.status == status
    assert (await response.json())["message"] == "partial write: unable to parse 'oops'"
    assert await stored(client) == {"a": 4}


@pytest.mark.parametrize(
    ("path", "headers", "encode", "broken"),
    [
        ("/v1/samples", TEXT, lambda samples: json.dumps(as_rows(samples)).encode(), b'{"server": "x", "pl'),
        (
            "/v1/samples",
            TEXT,
            lambda samples: arrow_stream(pa.Table.from_pylist(as_rows(samples))),
            b"ARROW1",
        ),
        ("/api/v1/write", V1, write_v1, b"\xff"),
        ("/api/v1/write", V2, write_v2, b"\xff"),
        ("/write", TEXT, influx_lines, b'game,server=x note="open'),
        ("/v1/metrics", PROTOBUF, otlp_request, b"\n\x7f"),
    ],
)
@pytest.mark.parametrize("has_faults", [False, True])
async def test_requests_that_come_together_each_get_their_own_answer(
    post, client, service, monkeypatch, path, headers, encode, broken, has_faults
):
    bodies = [encode([Sample("players", {"server": f"s{n}"}, tick(1), float(n))]) for n in range(20)]
    faulty = [broken, encode([Sample("players", {"server": "late"}, tick(99), 1.0)])] * has_faults
    bodies[10:10], ingest, writes = faulty, service.advisor.ingest, []
    monkeypatch.setattr(service.advisor, "ingest", lambda *given: writes.append(given) or ingest(*given))
    responses = await asyncio.gather(*(post(path, headers, body) for body in bodies))
    is_clean = [response.ok and not await response.read() for response in responses]
    assert is_clean == [body not in faulty for body in bodies]
    assert await stored(client) == {f"s{n}": n for n in range(20)}
    assert has_faults or len(writes) < len(bodies)
    usage = service.advisor.usage
    assert (usage.accepted, usage.skipped.get("future", 0)) == (20, has_faults)
    assert {r.headers.get(WRITTEN) for r in responses if r.ok} == {"1" if headers == V2 else None}


async def test_trinitycore_is_never_sent_a_body(post):
    response = await post("/write", {"Content-Type": "application/octet-stream"}, b"oops")
    assert (response.status, await response.read()) == (400, b"")


async def test_otlp_json_deltas_and_partial_success(post, client):
    times = {"startTimeUnixNano": str(tick(0) * 10**6), "timeUnixNano": str(tick(1) * 10**6)}
    point = times | {"attributes": [{"key": "server", "value": {"stringValue": "a"}}]}
    histogram = point | {"count": 4, "sum": 2, "bucketCounts": [0, 4, 0], "explicitBounds": [0, 1]}
    metrics = [
        {"name": "logins", "sum": {"aggregationTemporality": 1, "dataPoints": [point | {"asInt": "30"}]}},
        {"name": "tick", "histogram": {"aggregationTemporality": 1, "dataPoints": [histogram]}},
        {"name": "nobodys", "gauge": {"dataPoints": [times | {"asDouble": 1}]}, "unknown": 1},
    ]
    body = json.dumps({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]})
    response = await post("/v1/metrics", {"Content-Type": "application/json"}, body)
    assert (await response.json())["partialSuccess"]["rejectedDataPoints"] == "1"
    [row] = await history(client)
    assert [row["logins"], row["tick_mean"], row["tick_p95"]] == pytest.approx([2, 0.5, 0.95])


async def test_an_otlp_error_is_a_status_message(post):
    response = await post("/v1/metrics", PROTOBUF, b"\xff")
    assert "not an OTLP" in MESSAGES["Status"].FromString(await response.read()).message


@pytest.mark.parametrize(("timely", "written"), [(SAMPLES, "2"), ([], "0")])
async def test_remote_write_counts_what_a_partial_store_wrote(post, timely, written):
    late = Sample("players", {"server": "c"}, tick(99), 1.0)
    response = await post("/api/v1/write", V2, write_v2([*timely, late]))
    assert (response.status, response.headers[WRITTEN]) == (400, written)


async def test_an_influx_1_client_can_ping_and_create_its_database(client):
    ping, create = await client.get("/ping"), {"q": 'create database "games"'}
    assert (ping.status, ping.headers["X-Influxdb-Version"][:2]) == (204, "1.")
    assert "version" in await (await client.get("/ping?verbose=true")).json()
    for method, where in (("GET", "params"), ("POST", "params"), ("POST", "data")):
        response = await client.request(method, "/query", **{where: create})
        assert (response.status, await response.json()) == (200, {"results": [{"statement_id": 0}]})
    refused = await client.get("/query", params={"q": "SELECT * FROM players"})
    assert refused.status == 400
    assert "only CREATE DATABASE" in (await refused.json())["error"]
