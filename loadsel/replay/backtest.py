"""A whole backtest: the replay, its scores and any simulation, as a job that may run anywhere."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from loadsel.replay.driver import replay
from loadsel.replay.recorder import Replay
from loadsel.replay.scores import Alerts, Score, score, score_alerts
from loadsel.replay.traces import with_step_for
from loadsel.settings import Settings
from loadsel.simulation.loop import run_fleet
from loadsel.simulation.pools import sized_pools
from loadsel.simulation.scenario import Scenario, Simulation
from loadsel.simulation.worlds import demand_of
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.rows import Rows, as_batch
from loadsel.telemetry.validation import check_metrics, check_pools

Stages = Callable[[str], Callable[[float], None]]  # from a stage's name, what hears the share that is done


@dataclass(frozen=True, repr=False)
class Backtest(Replay):
    """A replay's tables, with how its forecasts, warnings and advice fared."""

    settings: Settings
    scores: list[Score]
    alerts: Alerts
    simulation: Simulation | None

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return {
            "settings": self.settings.given(),
            "scores": [asdict(score) for score in self.scores],
            "alerts": [asdict(score) for score in self.alerts.scores],
            "simulated": self.simulation and asdict(self.simulation),
        }


@dataclass(frozen=True)
class Run:
    trace: Batch
    settings: Settings
    scenario: Scenario | None  # if there is to be a simulation


def backtest(rows: Rows, *, simulate: bool = False, **values: Any) -> Backtest:
    """What `loadsel replay` does, for trace rows in any form that `Advisor.observe` takes."""
    scenario = Scenario.checked({name: values.pop(name) for name in Scenario.model_fields if name in values})
    settings = Settings.checked(values)
    trace = as_batch(rows, settings)
    check_metrics(trace["metric"].unique().to_pylist(), settings)
    check_pools(trace, settings)
    settings, notes = with_step_for(trace, settings)
    for note in notes:
        logging.getLogger("loadsel").warning("%s", note)
    return carry_out(Run(trace, settings, scenario if simulate else None))


def carry_out(run: Run, stage: Stages = lambda _: lambda _: None) -> Backtest:
    result = replay(run.trace, run.settings, stage("Replaying"))
    if run.scenario is None:
        return scored(result, run.settings)
    return scored(result, run.settings, simulated(result, run.settings, run.scenario, stage))


def scored(result: Replay, settings: Settings, simulation: Simulation | None = None) -> Backtest:
    scores, alerts = score(result.forecasts, settings), score_alerts(result, settings)
    return Backtest(**vars(result), settings=settings, scores=scores, alerts=alerts, simulation=simulation)


def simulated(
    result: Replay, settings: Settings, scenario: Scenario, stage: Stages = lambda _: lambda _: None
) -> Simulation:
    pools = list(sized_pools(result, settings, scenario.followed))
    return run_fleet(pools, demand_of(result, settings), settings, scenario, stage)
