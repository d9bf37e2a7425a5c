"""Range queries against a stand-in that refuses, fails and returns."""

import asyncio
from urllib.parse import parse_qs

import numpy as np

from loadsel.times import HOUR, MINUTE, SECOND
from loadsel_adapters.pull.polling import open_session
from loadsel_adapters.pull.prometheus import Prometheus, selectors
from loadsel_adapters.relabel.mapper import Mapping
from loadsel_daemon.config import Config
from loadsel_daemon.ingest.pollers import pollers_for
from loadsel_daemon.service import Service, wall_clock
from tests.sources.senders import http_server
from tests.support import MONDAY

POLL = 15 * SECOND


def asked(request):
    form = {key: value for key, [value] in parse_qs(request.body.decode()).items()}
    start, end = (round(1000 * float(form[key])) for key in ("start", "end"))
    return form, range(start, end + 1, int(form["step"].removesuffix("ms")))


def series(name, points):
    labels = {"job": "game", "instance": "a"} | ({"__name__": name} if name else {})
    return {"metric": labels, "values": [[time / 1000, str(value)] for time, value in points]}


def answer(request, most_points=11_000):
    """One series whose value is its time."""
    if request.command == "GET":
        return 404, b"no metadata here"
    _, times = asked(request)
    if len(times) > most_points:
        return 422, {"status": "error", "error": "too many samples"}
    return {"status": "success", "data": {"result": [series("players", zip(times, times, strict=True))]}}


async def test_history_shrinks_its_chunks_and_has_no_gap_or_overlap():
    with http_server(lambda request: answer(request, most_points=40)) as address:
        config = Config.checked({"prometheus": address})
        async with open_session() as session:
            chunks = Prometheus(config, Mapping(config), session).history(
                MONDAY - 6 * HOUR, MONDAY, MONDAY + HOUR
            )
            values = [mapped.batch["value"] async for mapped, _ in chunks]
    assert np.concatenate(values[::-1]).tolist() == list(
        range(MONDAY - 6 * HOUR + MINUTE, MONDAY + 1, MINUTE)
    )


async def polled(respond, *ends):
    """The rows of consecutive polls, 15 s apart. `respond` takes the query and its times."""

    def query_range(request):
        if request.command == "GET":
            return 404, b""
        form, times = asked(request)
        return {"status": "success", "data": {"result": respond(form["query"], times)}}

    with http_server(query_range) as address:
        config = Config.checked({"prometheus": address, "counter": ["ticks"]})
        async with open_session() as session:
            prometheus = Prometheus(config, Mapping(config), session)
            polls = [await prometheus.between(end - POLL, end, POLL, end + SECOND) for end in ends]
    return [(row["time"], row["value"]) for mapped, _ in polls for row in mapped.batch.to_pylist()]


async def test_a_store_that_holds_back_its_newest_samples_repeats_none():
    def victoria_metrics(query, times):
        now = MONDAY + SECOND
        newest = MONDAY if times[-1] >= now + POLL else now - 30 * SECOND
        return [series("players", [(time, min(time, newest)) for time in times])]

    assert await polled(victoria_metrics, MONDAY) == [(MONDAY, MONDAY)]


async def test_a_scrape_that_is_stored_after_the_poll_gives_its_rate_at_the_next():
    def slow_scrapes(query, times):
        scrapes = [(time, min(time, times[0]) - 200) for time in times]
        if query.startswith("timestamp(up"):
            return [series("", [(time, scraped / 1000) for time, scraped in scrapes])]
        return [series("ticks", [(time, scraped // 50) for time, scraped in scrapes])]

    rates = await polled(slow_scrapes, MONDAY, MONDAY + POLL, MONDAY + 2 * POLL)
    assert rates == [(MONDAY, 20), (MONDAY + POLL, 20)]


async def test_a_counter_with_no_up_series_has_a_steady_rate_between_rare_samples():
    def every_30s(query, times):
        samples = [(time, time - (time + 200) % (2 * POLL)) for time in times]
        if query.startswith("timestamp("):
            found = series("", [(time, sampled / 1000) for time, sampled in samples])
            return [found] if "ticks" in query else []
        return [series("ticks", [(time, sampled // 50) for time, sampled in samples])]

    rates = await polled(every_30s, *range(MONDAY, MONDAY + 6 * POLL, POLL))
    assert {rate for _, rate in rates} == {20}


async def test_an_outage_is_logged_once_and_filled_in(caplog):
    failures, lost, batches = [], [0], asyncio.Queue()

    def flaky(request):
        return failures.pop() if failures else answer(request)

    with http_server(flaky) as address:
        config = Config.checked({"prometheus": address, "step": "1s", "poll_every": "0.1s", "backfill": "1s"})
        service = Service(config, lambda: wall_clock() + lost[0])
        service.ingest = lambda batch, *_: batches.put(batch)
        [poller] = pollers_for(config)
        following = asyncio.create_task(poller(service))
        before = (await batches.get())["time"][-1].as_py() // 1000
        failures += [(502, b"Bad Gateway")] * 3
        lost[0] = 5 * MINUTE
        missing = set(range(before + 1, before + 300))
        async with asyncio.timeout(60):
            while missing:
                missing -= set((np.asarray((await batches.get())["time"]) // 1000).tolist())
        following.cancel()
    assert caplog.text.count("status 502") == 1


def test_a_metric_that_only_a_limit_names_is_asked_for():
    config = Config.checked({"limit": ["lag=5", "tick_p95=1", "cpu=1"], "query": ["cpu=rate(x[1m])"]})
    assert selectors(config) == ['{__name__=~"players|lag|tick_p95|tick(_sum|_count|_bucket)?"}']


def test_presets_become_selectors_and_a_query_replaces_its_rule():
    config = Config.checked({"preset": ["sladkoff"], "query": ["players=sum by (server) (online)"]})
    found = selectors(config)
    assert '{__name__=~"mc_jvm_memory(_sum|_count|_bucket)?",type=~"free"}' in found
    assert "mc_tps" in found[0]
    assert "players" not in "".join(found)
