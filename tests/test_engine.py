import numpy as np

from loadsel import engine as engine_module
from loadsel.engine import Engine
from loadsel.forecast.refit import refit
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY, series, settings


def test_a_model_fitted_on_a_backfill_forecasts_at_once():
    engine, now = Engine(settings(step="30m")), MONDAY + 3 * DAY + MINUTE
    engine.cycle(now)
    engine.ingest(batch_from_rows(SimulatedFleet(MONDAY, servers=3).run(now, 30 * MINUTE), engine.settings))
    before = engine.cycle(now)
    assert not any(note.code == "learning" for plan in before.plans for note in plan.notes)
    engine.adopt(refit(engine.refit_job()))
    after = engine.cycle(now)
    assert after.outlook.servers.origin == before.outlook.servers.origin
    assert not np.array_equal(after.outlook.servers.median, before.outlook.servers.median)


def test_a_large_fleet_catches_up_on_few_steps_and_on_fewer_after_a_restart(monkeypatch):
    monkeypatch.setattr(engine_module, "CATCH_UP_ROWS", 10)
    monkeypatch.setattr(engine_module, "RESUME_ROWS", 1)
    engine, observed, counts = Engine(settings(step="5m")), [], []
    engine.restore(engine.state())
    monkeypatch.setattr(engine.planner, "observe", observed.append)
    for start in (MONDAY, MONDAY + 100 * MINUTE):
        for server in "ab":
            engine.ingest(series(range(20), 5 * MINUTE, server, start=start))
        assert engine.cycle(start + 101 * MINUTE).outlook.servers.origin == start + 100 * MINUTE
        counts.append(len(observed))
    assert counts == [1, 1 + 5]
    engine.cycle(MONDAY + DAY + MINUTE)
    assert len(observed) == 1 + 5 + 1  # and on none in which nothing was heard
