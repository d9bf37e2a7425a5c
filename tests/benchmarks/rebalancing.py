"""Overload in a closed loop, beside least-loaded routing with threshold moves that is tuned in hindsight."""

from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq

from loadsel.replay.driver import replay
from loadsel.simulation import SimulatedFleet
from loadsel.simulation.loop import run_fleet
from loadsel.simulation.scenario import Scenario
from loadsel.simulation.worlds import demand_of
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, HOUR, MINUTE
from tests.conftest import DATA
from tests.support import MONDAY, settings

HEADROOM = (1.1, 1.25, 1.5)
WORLDS = {"kind": "persistent", "admission": True, "moves": True, "session": "60m"}


def traces():
    if (path := DATA / "traces" / "spiritvale.parquet").exists():
        yield "spiritvale", pq.read_table(path), {"step": "15m", "pool_by": ["cluster"]}
    rows = SimulatedFleet(MONDAY, session=HOUR).run(MONDAY + 2 * DAY, 5 * MINUTE)
    yield "simulated", rows.select(["timestamp", "server", "pool", "players", "queue"]), {"queue": "queue"}


def with_headroom(demand, headroom):
    """Each server's limit as a multiple of the peak of its pool's mean load."""
    up = ~np.isnan(demand.load)
    mean = demand.over_pool(np.nan_to_num(demand.load)) / np.maximum(demand.over_pool(up.astype(int)), 1)
    return replace(demand, limit=headroom * mean.max(axis=0))


def main():
    print("Overload player-minutes / players moved")
    print(f"{'':32}{'loadsel':>20}{'No action':>12}{'Rival, no more moves':>20}{'Rival, any moves':>20}")
    for name, rows, values in traces():
        # The rival has no budget for moves, so neither has loadsel.
        chosen = settings(capacity=1e6, move_budget=1, **WORLDS, **values)
        demand = demand_of(replay(batch_from_rows(rows, chosen), chosen), chosen)
        for headroom in HEADROOM:
            ours, idle, *rivals = run_fleet([], with_headroom(demand, headroom), chosen, Scenario()).balancing
            cells = [f"{o.overload_player_minutes:,.0f} / {o.players_moved:,.0f}" for o in (ours, *rivals)]
            case = f"{name} x{headroom}"
            print(f"{case:32}{cells[0]:>20}{idle.overload_player_minutes:12,.0f}{cells[1]:>20}{cells[2]:>20}")


if __name__ == "__main__":
    main()
