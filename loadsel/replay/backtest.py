"""A whole backtest: the replay, its scores and any simulation, as a job that may run anywhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import run_starts
from loadsel.replay.driver import drive
from loadsel.replay.recorder import Replay
from loadsel.replay.scores import Alerts, Score, score, score_alerts
from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.simulation.balancing import Balancing, compare_balancing
from loadsel.simulation.players import demand_of
from loadsel.simulation.scaling import Scaling, compare_scaling
from loadsel.telemetry.batch import SCHEMA, Batch, as_names, name_codes, trimmed


@dataclass(frozen=True)
class Simulation:
    """In each list, loadsel comes first. A list is empty if no pool gets that kind of advice."""

    followed: float  # the share of advice that is carried out
    scaling: list[Scaling]
    balancing: list[Balancing]


def simulate(
    result: Replay, settings: Settings, followed: float, progress: Callable[[float], None] = lambda _: None
) -> Simulation:
    demand = demand_of(result, settings)
    balancing = compare_balancing(demand, settings, followed, progress) if demand else []
    return Simulation(followed, compare_scaling(result, settings, followed), balancing)


@dataclass(frozen=True)
class Findings:
    settings: Settings
    replay: Replay
    scores: list[Score]
    alerts: Alerts
    simulation: Simulation | None


def findings_of(result: Replay, settings: Settings, simulation: Simulation | None = None) -> Findings:
    return Findings(settings, result, score(result.forecasts), score_alerts(result, settings), simulation)


Stages = Callable[[str], Callable[[float], None]]  # from a stage's name, what hears the share that is done


@dataclass(frozen=True)
class Run:
    trace: Batch
    settings: Settings
    followed: float | None  # the share of advice that a simulated fleet follows, if there is to be one


def carry_out(run: Run, stage: Stages = lambda _: lambda _: None) -> Findings:
    result = drive(run.trace, run.settings, stage("Replaying"))
    if run.followed is None:
        return findings_of(result, run.settings)
    return findings_of(
        result, run.settings, simulate(result, run.settings, run.followed, stage("Simulating"))
    )


def pool_traces(trace: Batch, settings: Settings) -> Iterator[tuple[str, Batch]]:
    """The samples of each pool that has readings of its load, by name."""
    pools = _pool_of_each(trace)
    trace = trace.set_column(SCHEMA.get_field_index("pool"), SCHEMA.field("pool"), pools)
    for name in sorted(pools.unique().to_pylist()):
        own = trace.filter(name_codes(pools) == pc.index(pools.dictionary, name).as_py())
        if settings.pool(name).load in own["metric"].unique().to_pylist():
            yield name, trimmed(own)


def _pool_of_each(trace: Batch) -> pa.DictionaryArray:
    """As for the engine, a sample that names no pool is in its server's last, or else the default."""
    pools = trace["pool"]
    if not pools.null_count:
        return pools
    servers, codes = name_codes(trace["server"]), name_codes(pools)
    order = np.lexsort((codes < 0, np.asarray(trace["time"]), servers))
    settles = (codes[order] >= 0) | (servers[order] < 0)
    settles[run_starts(servers[order])] = True
    source = np.empty_like(order)
    source[order] = order[np.maximum.accumulate(np.where(settles, np.arange(len(order)), 0))]
    return as_names(pools.take(source).cast(pa.string()).fill_null(DEFAULT_POOL), len(order))
