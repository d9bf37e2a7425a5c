"""The closed loop: a simulated fleet meets a trace's demand, reports to an advisor, and follows it."""

from collections.abc import Callable

from threadpoolctl import threadpool_limits

from loadsel.advisor import Advisor
from loadsel.forecast.training import refit
from loadsel.settings import Settings
from loadsel.simulation.advised import PLAYERS, AdvisedPool, AdvisedWorlds
from loadsel.simulation.buffers import rival_bills
from loadsel.simulation.least_loaded import compare_balancing
from loadsel.simulation.pools import Bill, SizedPool, total_of
from loadsel.simulation.scenario import AS_RECORDED, OURS, Scaling, Scenario, Simulation
from loadsel.simulation.worlds import Demand

Part = AdvisedPool | AdvisedWorlds
Progress = Callable[[float], None]


def run_fleet(
    pools: list[SizedPool],
    worlds: Demand | None,
    settings: Settings,
    scenario: Scenario,
    stage: Callable[[str], Progress] = lambda _: lambda _: None,
) -> Simulation:
    """Run the fleet by loadsel's advice, and then by each rival policy under the same conditions."""
    sized = [AdvisedPool(pool, scenario.buffer_routing == "spread") for pool in pools]
    persistent = AdvisedWorlds(worlds, scenario.followed) if worlds else None
    parts: list[Part] = [*sized, persistent] if persistent else [*sized]
    if parts:
        _run(parts, settings, stage("Simulating"))
    scaling = _compare_scaling(sized, scenario, stage("Tuning the rivals")) if sized else []
    balancing = compare_balancing(persistent.players, settings) if persistent else []
    return Simulation(scenario.followed, scenario.policy, scaling, balancing)


def _run(parts: list[Part], settings: Settings, progress: Progress) -> None:
    advisor = _new_advisor(parts, settings)
    first, end = min(part.times[0] for part in parts), max(part.times[-1] for part in parts)
    with threadpool_limits(1):
        for now in range(first, end, settings.step):
            for part in parts:
                if part.times[0] <= now < part.times[-1]:
                    advisor.ingest(part.report(now))
            *_, step = advisor.steps(now // settings.step)
            plans = {plan.pool: plan for plan in step.plans}
            for part in parts:
                if part.times[0] <= now < part.times[-1]:
                    part.follow(now, plans)
            if job := advisor.refit_job():
                advisor.adopt(refit(job))
            progress((now + settings.step - first) / (end - first))


def _new_advisor(parts: list[Part], settings: Settings) -> Advisor:
    """It sees only simulated load, since the trace's other signals would no longer fit."""
    shared = {"load": PLAYERS, "queue": None, "limit": ()}
    given = settings.given().get("pools", {})
    pools = {
        name: given.get(name, {}) | shared | own for part in parts for name, own in part.settings.items()
    }
    return Advisor(settings, **shared, pools=pools, capacities={}, counter=())


def _compare_scaling(advised: list[AdvisedPool], scenario: Scenario, progress: Progress) -> list[Scaling]:
    """A policy is left out unless every pool has a bill for it."""
    bills: list[dict[str, Bill]] = []
    for each in advised:
        pool, ours = each.pool, each.pool.bill(each.record)
        recorded = {AS_RECORDED: pool.bill(pool.recorded)} if pool.recorded else {}
        bills.append({OURS: ours} | recorded | rival_bills(pool, scenario, ours))
        progress(len(bills) / len(advised))
    policies = [policy for policy in bills[0] if all(policy in of_pool for of_pool in bills)]
    return [total_of(policy, [of_pool[policy] for of_pool in bills]) for policy in policies]
