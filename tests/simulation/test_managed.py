import pyarrow.compute as pc

from loadsel import Advisor
from loadsel.simulation.managed import ManagedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY


def test_the_demo_fleet_does_as_it_is_advised():
    fleet = ManagedFleet(MONDAY)
    advisor = Advisor(queue="queue", drains=True, moves=True, session="90m")
    advisor.ingest(batch_from_rows(fleet.run(MONDAY + DAY // 2, 5 * MINUTE), advisor.settings))
    kinds, states, sizes, last = set(), set(), {}, {}
    for _ in range(48):
        plans = advisor.cycle(fleet.now + advisor.grace).plans
        fleet.follow(plans)
        fleet.follow(plans)
        kinds |= {action.kind for plan in plans for action in plan.actions}
        rows = fleet.run(fleet.now + 5 * MINUTE, 5 * MINUTE)
        states |= {*rows["state"].to_pylist()}
        assert 0 <= pc.min(rows["players"]).as_py() <= pc.max(rows["players"]).as_py() <= fleet.capacity
        last |= {row["server"]: (row["state"], row["players"]) for row in rows.to_pylist()}
        running = rows.filter(pc.field("state") != "draining")["pool"].to_pylist()
        sizes[fleet.now] = all(running.count(plan.pool) == plan.desired for plan in plans)
        advisor.ingest(batch_from_rows(rows, advisor.settings))
    assert sum(sizes.values()) > 40  # a server may be down
    assert {last[name] for name in last.keys() - {*rows["server"].to_pylist()}} == {("draining", 0)}
    assert (kinds, states) == ({"scale", "drain", "move"}, {"ready", "booting", "draining"})
