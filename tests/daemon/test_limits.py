import asyncio
import gc
import gzip
import io
import json
import threading
import weakref
import zlib
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from loadsel.errors import InputError, LimitError
from loadsel.telemetry import validation
from loadsel.telemetry.batch import make_batch
from loadsel.times import DAY, HOUR, MINUTE, SECOND
from loadsel_adapters.push import Push
from loadsel_adapters.push.rows import read_tables
from loadsel_daemon.http import bodies
from loadsel_daemon.ingest import queue
from tests.daemon.rig import Rig, row
from tests.support import MONDAY, arrow_stream, readings

GOOD = b'{"server": "a", "players": 3}'


@pytest.fixture
async def rig(aiohttp_client):
    return await Rig(aiohttp_client).start()


async def assert_refused(rig, response, status, reason):
    assert (response.status, len((await response.text()).splitlines())) == (status, 1)
    assert f'loadsel_refusals_total{{reason="{reason}"}} 1.0' in await rig.page()


def compressed_arrow(table):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (gzip.compress(GOOD[:9]) + gzip.compress(GOOD[9:]), "gzip"),
        (zlib.compress(GOOD), "deflate"),
        (
            compressed_arrow(pa.table({"server": pa.array(["a"]).dictionary_encode(), "players": [3]})),
            "identity",
        ),
    ],
    ids=["gzip", "deflate", "arrow"],
)
async def test_compressed_bodies_are_read(rig, body, encoding):
    assert (await rig.post(body, headers={"Content-Encoding": encoding})).status == 204
    assert await rig.column() == [3]


BODIES = {
    "large": (lambda: b" " * 2_000_000, "", 413, "body_size"),
    "large once inflated": (lambda: gzip.compress(b" " * 2_000_000), "gzip", 413, "body_size"),
    "large once Arrow unpacks it": (
        lambda: compressed_arrow(pa.table({"players": np.zeros(300_000)})),
        "",
        413,
        "body_size",
    ),
    "one long name in every row": (
        lambda: arrow_stream(pa.table({"server": pa.DictionaryArray.from_arrays([0] * 9000, ["x" * 9000])})),
        "",
        413,
        "body_size",
    ),
    "rows that take no bytes": (
        lambda: arrow_stream(pa.table({"players": pa.nulls(10**8)})),
        "",
        413,
        "body_size",
    ),
    "cut off": (lambda: gzip.compress(GOOD)[:-9], "gzip", 400, "bad_input"),
    "unknown encoding": (lambda: GOOD, "zstd", 415, "encoding"),
    "deep arrays": (lambda: b"[" * 500_000, "", 400, "nesting"),
    "deep objects": (lambda: GOOD + b'{"a":' * 100_000, "", 400, "nesting"),
    "a list for a number": (lambda: b'{"server": "a", "players": [1]}', "", 400, "nesting"),
    "a new field in every row": (
        lambda: b"".join(b'{"m%d": 1}' % n for n in range(50_000)),
        "",
        400,
        "metrics",
    ),
}


@pytest.mark.parametrize("name", BODIES)
async def test_a_body_past_a_limit_is_refused_and_counted(rig, monkeypatch, name):
    monkeypatch.setattr(validation, "MAX_BODY", 1 << 20)
    monkeypatch.setitem(bodies.INTAKE_LIMITS, "/v1/samples", 1 << 20)
    body, encoding, status, reason = BODIES[name]
    await assert_refused(rig, await rig.post(body(), headers={"Content-Encoding": encoding}), status, reason)
    assert (await rig.history()).num_rows == 0


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (row(MONDAY + HOUR, "b", players=1), "future"),
        (row(MONDAY - 40 * DAY, "b", players=1), "too_old"),
        (row(MONDAY, "b" * 257, players=1), "name_length"),
        (row(MONDAY, "b", pool="é" * 129, players=1), "name_length"),
        (row(MONDAY, "b", **{":load": 1}), "reserved_name"),
    ],
)
async def test_a_row_past_a_limit_is_refused_and_the_rest_is_stored(rig, bad, reason):
    response = await rig.post([bad, row(MONDAY, players=3)])
    await assert_refused(rig, response, 400, reason)
    assert "(1 samples refused, 1 stored)" in await response.text()
    assert f'loadsel_samples_skipped_total{{reason="{reason}"}} 1.0' in await rig.page()
    assert (await rig.column("server"), await rig.column()) == (["a"], [3])


@pytest.mark.parametrize(
    ("field", "count"), [("server", 100_001), ("metric", 2001), ("pool", 5001), ("zone", 200_001)]
)
async def test_a_flood_of_names_leaves_room_for_real_ones(rig, field, count):
    names = {"server": "a", "metric": "players"} | {field: [f"n{n}" for n in range(count)]}
    with pytest.raises(LimitError, match=f"^{field}: ") as refusal:
        await rig.service.ingest(make_batch(**names, time=MONDAY, value=np.ones(count)))
    assert (refusal.value.reason, refusal.value.refused) == (f"{field}s", count)
    await rig.push([row(MONDAY, "b", pool="eu", zone="town", players=3, cpu=1)])
    assert await rig.column() == [3]


async def test_batches_that_share_a_write_each_get_their_own_answer(rig):
    batches = [readings(MONDAY, a=1), readings(MONDAY + DAY, b=2), readings(MONDAY, c=3)]
    answers = await asyncio.gather(*map(rig.service.ingest, batches), return_exceptions=True)
    assert [getattr(answer, "reason", answer) for answer in answers] == [None, "future", None]
    assert await rig.column() == [1, 3]


@pytest.mark.parametrize(
    "bad",
    ["game,host=b players=", "game players=1", f"game,host={'b' * 300} players=1", "game,host=b players=1 5"],
    ids=["malformed", "nameless", "long name", "too old"],
)
async def test_a_bad_neighbour_costs_no_counter_its_rate_and_no_other_format_a_second_reading(rig, bad):
    await rig.start(counter=["game_logins"])
    sources, read = rig.service.sources, []

    def rows(pushes):
        read.append(len(pushes))
        return sources.rows(pushes)

    def put(line):
        return rig.service.queue.put("influx", sources.influx, Push(line.encode(), rig.now))

    for count in (0, 60):
        rig.now += MINUTE
        others = [rig.service.queue.put("rows", rows, Push(GOOD, rig.now)) for _ in range(2)]
        lines = [f"game,host=c logins={count}", bad, f"game,host=d logins={2 * count}"]
        receipts = await asyncio.gather(*map(put, lines), *others)
        assert [bool(refusal or mapped.problems) for mapped, refusal in receipts] == [0, 1, 0, 0, 0]
    assert [rate for rate in await rig.column("game_logins") if rate] == [1, 2]
    assert read == [2, 2]


async def test_violations_with_one_reason_are_all_counted(rig):
    await rig.post([row(MONDAY, "b" * 257, players=1), row(MONDAY, "b", pool="p" * 257, players=1)])
    assert rig.service.advisor.usage.skipped == {"name_length": 2}


async def test_rows_that_come_together_each_get_their_own_answer(rig):
    rows = [row(MONDAY, f"s{n}", players=n) for n in range(8)]
    rows[3:6] = [row(MONDAY + DAY, players=1), row(MONDAY, "", players=1), row(MONDAY, players="x")]
    responses = await asyncio.gather(*map(rig.post, rows))
    assert [response.status for response in responses] == [204] * 3 + [400] * 3 + [204] * 2
    assert sorted(await rig.column()) == [0, 1, 2, 6, 7]
    assert "loadsel_samples_accepted_total 5.0" in await rig.page()


@pytest.mark.parametrize("encode", [json.dumps, lambda rows: arrow_stream(pa.Table.from_pylist(rows))])
async def test_a_request_is_judged_by_its_own_fields_whatever_comes_with_it(rig, encode):
    await rig.start(pool_by=["region"])
    whole = {"server": "a", "region": "eu", "players": 1}
    rows = [
        whole,
        {"server": "b", "players": 2},
        {"server": "c", "region": "eu"},
        whole | {"server": "d", "cpu": 1},
    ]
    bodies = [body if isinstance(body := encode([each]), bytes) else body.encode() for each in rows]
    assert [response.status for response in await asyncio.gather(*map(rig.post, bodies))] == [
        204,
        400,
        400,
        204,
    ]
    assert await rig.column("server") == ["a", "d"]


def test_bodies_that_are_read_together_share_the_limit_on_their_unpacked_size(monkeypatch):
    monkeypatch.setattr(validation, "MAX_BODY", 1 << 20)
    push = Push(compressed_arrow(pa.table({"players": np.zeros(100_000)})), MONDAY)
    assert len(read_tables([push])[0][0]) == 100_000
    with pytest.raises(LimitError):
        read_tables([push, push])


async def test_small_requests_get_503_while_the_engine_is_stuck(rig, monkeypatch):
    monkeypatch.setattr(queue, "MAX_WAITING", 4)
    stuck = rig.service.on_advisor((freed := threading.Event()).wait, 60)
    posts = [asyncio.create_task(rig.post(row(MONDAY, f"s{n}", players=n))) for n in range(12)]
    refused = [(await post).status for post in islice(asyncio.as_completed(posts), 7)]
    freed.set()
    await asyncio.gather(stuck, *posts)
    assert refused == [503] * 7 and len(await rig.column()) == 5


@pytest.mark.parametrize(("module", "limit"), [(bodies, "MAX_HELD"), (queue, "MAX_WAITING")])
async def test_overload_gives_503_and_passes(rig, monkeypatch, module, limit):
    with monkeypatch.context() as patch:
        patch.setattr(module, limit, -bodies.RESERVE)
        await assert_refused(rig, await rig.post(GOOD), 503, "overload")
    await rig.push(GOOD)
    assert rig.client.app[bodies.BUDGET].size == 0


async def test_a_refused_body_is_let_go_without_waiting_for_the_collector(rig):
    def read(pushes):
        bodies.append(weakref.ref(body := np.zeros(1)))
        raise InputError(f"{len(body)} is too few")

    bodies = []
    gc.disable()
    try:
        with suppress(InputError):
            await rig.service.queue.put("", read, Push(b"", 0))
        await rig.push(GOOD)
        assert [body() for body in bodies] == [None]
    finally:
        gc.enable()


async def test_an_open_step_cannot_outgrow_its_memory(rig):
    await rig.start(memory_mb=1)
    await rig.service.ingest(
        make_batch(server="a", metric="players", time=MONDAY + 1 + np.arange(40_000), value=np.ones(40_000))
    )
    await assert_refused(rig, await rig.post(GOOD), 503, "overload")
    await rig.cycle_at(MONDAY + 2 * MINUTE)
    await rig.push(GOOD)


async def test_absurd_values_leave_the_forecasts_of_others_as_they_were(rig):
    async def forecasts(junk):
        rig.now = MONDAY
        await rig.start()
        await rig.push([row(MONDAY - n * MINUTE, players=50 + n) for n in range(20)])
        await rig.push([row(MONDAY - n * MINUTE, "b", players=value) for n, value in enumerate(junk)])
        await rig.cycle_at(MONDAY + 10 * SECOND)
        return (await (await rig.client.get("/v1/forecasts")).json())["servers"]

    assert await forecasts([1e308, float("nan"), float("inf"), -5]) == await forecasts([]) != []


async def test_names_stay_text_in_labels_and_history(rig):
    names = ['a"} 1\nloadsel_load{server="x', "back\\slash", "<b>", "007", "{0}", "日本", "=1+1"]
    await rig.push([row(MONDAY, name, pool=name, players=1) for name in names])
    await rig.cycle_at(MONDAY + 10 * SECOND)
    [load] = (f for f in text_string_to_metric_families(await rig.page()) if f.name == "loadsel_load")
    assert sorted(sample.labels["server"] for sample in load.samples) == sorted(names)
    assert await rig.column("server") == await rig.column("pool") == names
