import numpy as np

from loadsel import advisor as engine_module
from loadsel.advisor import Advisor
from loadsel.forecast.training import refit
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY, series, settings


def test_a_model_fitted_on_a_backfill_forecasts_at_once():
    advisor, now = Advisor(settings(step="30m")), MONDAY + 3 * DAY + MINUTE
    advisor.cycle(now)
    advisor.ingest(batch_from_rows(SimulatedFleet(MONDAY, servers=3).run(now, 30 * MINUTE), advisor.settings))
    before = advisor.cycle(now)
    assert not any(note.code == "learning" for plan in before.plans for note in plan.notes)
    advisor.adopt(refit(advisor.refit_job()))
    after = advisor.cycle(now)
    assert after.forecasts.servers.origin == before.forecasts.servers.origin
    assert not np.array_equal(after.forecasts.servers.median, before.forecasts.servers.median)


def test_a_large_fleet_catches_up_on_few_steps_and_on_fewer_after_a_restart(monkeypatch):
    monkeypatch.setattr(engine_module, "CATCH_UP_ROWS", 10)
    monkeypatch.setattr(engine_module, "RESUME_ROWS", 1)
    advisor, observed, counts = Advisor(settings(step="5m")), [], []
    advisor.restore(advisor.state())
    monkeypatch.setattr(advisor.planner, "observe", observed.append)
    for start in (MONDAY, MONDAY + 100 * MINUTE):
        for server in "ab":
            advisor.ingest(series(range(20), 5 * MINUTE, server, start=start))
        assert advisor.cycle(start + 101 * MINUTE).forecasts.servers.origin == start + 100 * MINUTE
        counts.append(len(observed))
    assert counts == [1, 1 + 5]
    advisor.cycle(MONDAY + DAY + MINUTE)
    assert len(observed) == 1 + 5 + 1  # and on none in which nothing was heard
