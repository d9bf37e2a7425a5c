"""A whole backtest: the replay, its scores and any simulation, as a job that may run anywhere."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from loadsel.errors import InputError
from loadsel.replay.driver import replay
from loadsel.replay.recorder import Replay
from loadsel.replay.scores import Alerts, Score, score, score_alerts
from loadsel.replay.traces import with_step_for
from loadsel.settings import Settings
from loadsel.simulation.balancing import Balancing, compare_balancing
from loadsel.simulation.players import demand_of
from loadsel.simulation.scaling import Scaling, compare_scaling
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.rows import Rows, as_batch
from loadsel.telemetry.validation import check_metrics, check_pools

Stages = Callable[[str], Callable[[float], None]]  # from a stage's name, what hears the share that is done
FOLLOWED = 0.8


@dataclass(frozen=True)
class Simulation:
    """In each list, loadsel comes first. A list is empty if no pool gets that kind of advice."""

    followed: float  # the share of advice that is carried out
    scaling: list[Scaling]
    balancing: list[Balancing]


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
    followed: float | None  # the share of advice that a simulated fleet follows, if there is to be one

    def __post_init__(self) -> None:
        if not 0 <= (self.followed or 0) <= 1:
            raise InputError(f"followed: give a share from 0 to 1, not {self.followed:g}")


def backtest(rows: Rows, *, simulate: bool = False, followed: float = FOLLOWED, **values: Any) -> Backtest:
    """What `loadsel replay` does, for trace rows in any form that `Advisor.observe` takes."""
    settings = Settings.checked(values)
    trace = as_batch(rows, settings)
    check_metrics(trace["metric"].unique().to_pylist(), settings)
    check_pools(trace, settings)
    settings, notes = with_step_for(trace, settings)
    for note in notes:
        logging.getLogger("loadsel").warning("%s", note)
    return carry_out(Run(trace, settings, followed if simulate else None))


def carry_out(run: Run, stage: Stages = lambda _: lambda _: None) -> Backtest:
    result = replay(run.trace, run.settings, stage("Replaying"))
    if run.followed is None:
        return scored(result, run.settings)
    return scored(result, run.settings, simulated(result, run.settings, run.followed, stage("Simulating")))


def scored(result: Replay, settings: Settings, simulation: Simulation | None = None) -> Backtest:
    scores, alerts = score(result.forecasts, settings), score_alerts(result, settings)
    return Backtest(**vars(result), settings=settings, scores=scores, alerts=alerts, simulation=simulation)


def simulated(
    result: Replay, settings: Settings, followed: float, progress: Callable[[float], None] = lambda _: None
) -> Simulation:
    demand = demand_of(result, settings)
    balancing = compare_balancing(demand, settings, followed, progress) if demand else []
    return Simulation(followed, compare_scaling(result, settings, followed), balancing)
