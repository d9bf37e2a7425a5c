"""Session pools whose series are whole Fleets, as the Agones preset gives."""

from loadsel import Advisor
from tests.support import MONDAY


def test_reserved_and_total_replicas_add_up_over_a_pools_series():
    advisor = Advisor(kind="session", totals=True, load="allocated", capacity=1)
    fleet = {"timestamp": MONDAY / 1000, "allocated": 25, "reserved_replicas": 10, "replicas": 38}
    advisor.observe([fleet | {"server": f"{namespace}/arena"} for namespace in "ab"])
    [plan] = advisor.advise().plans
    assert plan.current == 76
    assert plan.desired > 70
