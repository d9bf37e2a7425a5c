import numpy as np

from loadsel.engine import Engine
from loadsel.forecast.refit import refit
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY, settings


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
