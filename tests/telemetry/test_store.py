from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.telemetry import open_samples
from loadsel.telemetry.batch import COUNTER, make_batch
from loadsel.telemetry.blocks import overlaid
from loadsel.telemetry.export import held_blocks, trace_of, trace_schema
from loadsel.telemetry.metric_names import LOAD
from loadsel.telemetry.store import TelemetryStore
from loadsel.times import HOUR, MINUTE, SECOND, step_of
from tests.support import MONDAY, readings, series, settings

FIRST = MONDAY // MINUTE + 1
NAN = np.nan


def history_of(store):
    """One row for each server and step that has a reading, open steps included."""
    open_samples = store.preview()
    blocks = list(overlaid(held_blocks(store), open_samples))
    schema = trace_schema((name for block in blocks for name in block.metrics), store.settings)
    return pa.Table.from_batches([trace_of(block, schema, store.settings) for block in blocks], schema)


def filled(*batches, steps, **values):
    store = TelemetryStore(settings(step="1m", **values))
    for batch in batches:
        store.append(batch)
    store.close_steps(FIRST + steps - 1)
    return store


def cells(store, name, steps, matrix=LOAD):
    slot = (store.index.servers | store.index.pools)[name]
    return store.matrices.read(matrix, np.array(slot), FIRST + np.arange(steps)).tolist()


def close_to(values):
    return pytest.approx(values, nan_ok=True)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 20), st.integers(0, 999)), min_size=1))
def test_a_cell_is_the_mean_of_its_step_with_repeats_counted_once(samples):
    store = filled(*(readings(MONDAY + 15 * SECOND * t, **{s: v}) for s, t, v in samples), steps=5)
    expected = defaultdict(list)
    for (server, tick), value in {(s, t): v for s, t, v in samples}.items():
        expected[server, (tick - 1) // 4].append(value)
    for server in store.index.servers:
        means = [np.mean(expected.get((server, step), NAN)) for step in range(5)]
        assert cells(store, server, 5) == close_to(means)


def test_a_late_sample_fills_an_empty_cell_but_not_a_folded_one():
    store = filled(series([1, NAN], MINUTE), steps=2)
    store.append(series([7, 8], MINUTE))
    assert store.close_steps(FIRST + 1) == FIRST + 1
    assert cells(store, "a", 2) == [1, 8]
    assert store.skipped == {"late": 1}


def test_old_steps_roll_out():
    store = filled(series(np.arange(400), MINUTE), steps=400, retention="4h")
    held = store.matrices.depth
    assert cells(store, "a", 400) == close_to([NAN] * (400 - held) + list(range(400 - held, 400)))


def test_signals_give_way_to_load_when_memory_is_short():
    signals = [series(np.arange(3000), MINUTE, metric=f"m{n}") for n in range(10)]
    store = filled(series(np.arange(3000), MINUTE), *signals, steps=3000, retention="7d", memory_mb=1)
    assert cells(store, "a", 3000) == list(range(3000))
    assert cells(store, "a", 3000, "m3")[::2999] == close_to([NAN, 2999])


def test_a_counter_becomes_a_rate_across_a_reset_and_a_resend():
    def counted(minute, value):
        return make_batch(
            server="a", metric="joins", time=MONDAY + minute * MINUTE, value=[value], kind=COUNTER
        )

    store = filled(counted(1, 47_000), counted(2, 47_120), steps=2)
    for minute, value in [(2, 47_120), (3, 66), (4, 126)]:
        store.append(counted(minute, value))
    store.close_steps(FIRST + 3)
    assert cells(store, "a", 4, "joins") == close_to([NAN, 2, NAN, 1])


def test_zones_add_up_and_show_crowding_even_when_sent_apart():
    time = MONDAY + MINUTE
    zones = [
        make_batch(server="a", metric="players", time=time, value=[heads], zone=zone)
        for zone, heads in {"lair": 30, "town": 10}.items()
    ]
    store = filled(*zones, steps=1)
    assert [cells(store, "a", 1, matrix) for matrix in (LOAD, "busiest_zone", "crowding")] == [
        [40],
        [30],
        [25],
    ]
    store.latest.advance(time, len(store.index))
    slot = store.index.servers["a"]
    assert store.latest.value[LOAD][slot] == 40
    assert store.zones.names[store.latest.busiest_zone[slot]] == "lair"


def test_a_pool_total_counts_a_silent_server_and_is_unknown_when_blind():
    store = filled(series([10] + [NAN] * 5, MINUTE), series([30] * 5 + [NAN], MINUTE, "b"), steps=6)
    assert cells(store, "default", 6) == close_to([40, 40, 40, 40, 40, NAN])


def test_a_server_that_is_replaced_does_not_count_twice():
    stays, leaves = series([50] * 8, MINUTE, "stays"), series([30] * 3, MINUTE, "leaves")
    store = filled(stays, leaves, series([NAN] * 3 + [20] + [40] * 4, MINUTE, "comes"), steps=8)
    assert cells(store, "default", 8) == [80, 80, 80, 80, 90, 90, 90, 90]


def test_an_open_sample_keeps_its_server_while_the_clock_is_back():
    store = filled(readings(MONDAY + MINUTE, early=7), steps=0)
    store.resume(now := MONDAY - 24 * HOUR)
    for name in "abc":
        store.append(readings(now := now + 2 * HOUR, **{name: 1}))
        store.close_steps(now // MINUTE)
        store.forget_departed(now)
    store.close_steps(FIRST)
    assert [row["server"] for row in history_of(store).to_pylist() if row["players"] == 7] == ["early"]


def test_each_pool_has_its_own_load_metric():
    batch = make_batch(
        server=["a", "a", "b", "b"],
        pool=["web", "web", "game", "game"],
        metric=["cpu", "players"] * 2,
        time=MONDAY + MINUTE,
        value=[1, 2, 3, 4],
    )
    store = filled(batch, steps=1, pools={"web": {"load": "cpu"}})
    assert (cells(store, "a", 1), cells(store, "b", 1)) == ([1], [4])
    rows = history_of(store).select(["server", "pool", "cpu", "players"]).to_pylist()
    assert [list(row.values()) for row in rows] == [["a", "web", 1, 2], ["b", "game", 3, 4]]


def test_a_departed_server_is_forgotten_but_its_pool_remembers():
    store = filled(series([5] * 10, MINUTE), series([20] * 200, MINUTE, "b"), steps=200)
    store.forget_departed(MONDAY + 200 * MINUTE)
    store.append(readings(MONDAY + MINUTE, c=1))
    store.close_steps(step_of(MONDAY + 4 * HOUR, MINUTE))
    assert set(store.index.servers) == {"b", "c"}
    assert cells(store, "c", 2) == close_to([1, NAN])
    assert cells(store, "default", 2) == [25, 25]


def test_absurd_values_are_skipped_and_counted():
    store = filled(readings(MONDAY + MINUTE, a=1e308, b=NAN, c=-1, d=7), steps=1)
    assert cells(store, "default", 1) == [7]
    assert store.skipped == {"absurd_value": 2, "negative_load": 1}


REPORTS = st.tuples(
    st.sampled_from("abc"), st.sampled_from(["players", "cpu"]), st.integers(1, 20), st.integers(0, 99)
)


@given(st.lists(st.tuples(REPORTS, st.booleans()), min_size=1, max_size=30))
def test_folding_in_groups_and_restoring_in_between_change_nothing(reports):
    batches = [readings(MONDAY + 15 * SECOND * t, metric, **{s: v}) for (s, metric, t, v), _ in reports]
    expected, store = history_of(filled(*batches, steps=5)), filled(steps=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(open_samples, "SAMPLES_AT_ONCE", 3)
        patch.setattr(open_samples, "JOINED_SIZE", 4)
        for batch, (_, restarts) in zip(batches, reports, strict=True):
            store.append(batch)
            if restarts:
                state, store = store.state(), TelemetryStore(store.settings)
                store.restore(state)
        assert history_of(store) == expected
        store.close_steps(FIRST + 4)
        assert history_of(store) == expected


def test_the_latest_reading_of_a_counter_is_its_rate():
    times = MONDAY + np.array([10, 20]) * SECOND
    store = filled(
        make_batch(server="a", metric="players", time=times, value=[9000, 9050], kind=COUNTER), steps=1
    )
    store.latest.advance(MONDAY + MINUTE, len(store.index))
    assert store.latest.value[LOAD][store.index.servers["a"]] == 5


def test_the_names_of_past_zones_and_metrics_are_let_go():
    store = filled(steps=0, retention="4h")
    for hour in range(24):
        names = [f"{hour}-{number}" for number in range(500)]
        time, ones = MONDAY + hour * HOUR + MINUTE, np.ones(500)
        store.append(make_batch(server="a", metric="players", zone=names, time=time, value=ones))
        store.append(make_batch(server="a", metric=names[:20], time=time, value=ones[:20]))
        store.close_steps(time // MINUTE)
        store.latest.advance(time, len(store.index))
        store.forget_departed(time)
    assert len(store.zones.names) <= 1500 and len(store.metrics.names) <= 150
    assert history_of(store)["23-7"].to_pylist() == [None] * 5 + [1]


def test_a_pool_known_only_as_a_whole_is_in_the_history_under_its_own_name():
    whole = make_batch(server=None, pool="arena", metric="players", time=MONDAY + MINUTE, value=[12])
    rows = history_of(filled(whole, steps=1, kind="session")).select(["server", "pool", "players"])
    assert rows.to_pylist() == [{"server": "arena", "pool": "arena", "players": 12}]
