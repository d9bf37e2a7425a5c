import numpy as np
import pytest

from loadsel import advisor as advisor_module
from loadsel.advisor import Advisor
from loadsel.forecast.model import Model
from loadsel.forecast.training import refit
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, HOUR, MINUTE
from tests.support import MONDAY, readings, series, settings


def test_a_model_fitted_on_a_backfill_forecasts_at_once():
    advisor, now = Advisor(settings(step="30m")), MONDAY + 3 * DAY + MINUTE
    advisor.cycle(now)
    advisor.ingest(batch_from_rows(SimulatedFleet(MONDAY, servers=3).run(now, 30 * MINUTE), advisor.settings))
    before = advisor.cycle(now)
    assert not any(note.code == "learning" for plan in before.plans for note in plan.notes)
    advisor.adopt(refit(advisor.refit_job()))
    after = advisor.cycle(now)
    assert after.server_forecast.origin == before.server_forecast.origin
    assert not np.array_equal(after.server_forecast.median, before.server_forecast.median)


def test_a_large_fleet_catches_up_on_few_steps_and_on_fewer_after_a_restart(monkeypatch):
    monkeypatch.setattr(advisor_module, "CATCH_UP_ROWS", 10)
    monkeypatch.setattr(advisor_module, "RESUME_ROWS", 1)
    advisor, observed, counts = Advisor(settings(step="5m")), [], []
    advisor.restore(advisor.state())
    monkeypatch.setattr(advisor._planner, "observe", observed.append)
    for start in (MONDAY, MONDAY + 100 * MINUTE):
        for server in "ab":
            advisor.ingest(series(range(20), 5 * MINUTE, server, start=start))
        assert advisor.cycle(start + 101 * MINUTE).server_forecast.origin == start + 100 * MINUTE
        counts.append(len(observed))
    assert counts == [1, 1 + 5]
    advisor.cycle(MONDAY + DAY + MINUTE)
    assert len(observed) == 1 + 5 + 1  # and on none in which nothing was heard


def refit_hours(load, monkeypatch, **values):
    """When refits fall due, for hourly load. No model is fitted, so only the schedule is at work."""
    advisor, hours = Advisor(step="1h", horizon="1h", **values), []
    monkeypatch.setattr(advisor._forecaster, "prepare_refit", lambda: True)
    for hour, players in enumerate(load, start=1):
        advisor.ingest(readings(now := MONDAY + hour * HOUR, a=players))
        advisor.cycle(now + MINUTE)
        if advisor.refit_job():
            advisor.adopt(Model(fitted_at=now))
            hours.append(hour)
    return hours


DAILY = 500 + 400 * np.sin(np.arange(200) * 2 * np.pi / 24)


@pytest.mark.parametrize(("every", "later"), [("20d", [144]), ("42h", [114, 156, 198])])
def test_a_refit_is_due_when_history_doubles_and_then_on_schedule(monkeypatch, every, later):
    assert refit_hours(DAILY, monkeypatch, refit_every=every) == [18, 36, 72, *later]


def test_drift_brings_a_refit_forward(monkeypatch):
    turned = np.where(np.arange(200) < 160, DAILY, 500 + np.random.default_rng(0).normal(0, 20, 200).cumsum())
    assert refit_hours(DAILY, monkeypatch, refit_every="5d")[-1] == 144
    assert 160 < refit_hours(turned, monkeypatch, refit_every="5d")[4] < 190
