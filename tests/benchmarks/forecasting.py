"""CPU time to forecast 10,000 simulated servers at three horizons, beside mlforecast with LightGBM."""

import time

import numpy as np
import pandas as pd
import pyarrow as pa
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, RollingStd
from threadpoolctl import threadpool_limits

from loadsel.advisor import Advisor
from loadsel.forecast.training import refit
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY, series, settings

STEP, HORIZONS, CYCLES = 5 * MINUTE, [3, 6, 12], 8
HISTORY, COPIED = 8 * DAY // STEP, 100


def cpu_seconds(call, *arguments):
    began = time.process_time()
    result = call(*arguments)
    return time.process_time() - began, result


def simulated_load(servers):
    """By server and step. Scaled copies of a small fleet stand in for a large one."""
    rows = SimulatedFleet(MONDAY, servers=COPIED).run(MONDAY + (HISTORY + CYCLES) * STEP, STEP).to_pandas()
    load = rows.pivot(index="server", columns="timestamp", values="players").fillna(0).to_numpy()
    return np.rint(
        np.tile(load, (servers // COPIED, 1)) * np.random.default_rng(0).uniform(0.5, 2, (servers, 1))
    )


def long_form(load, steps):
    servers = np.repeat([f"s{n}" for n in range(len(load))], len(steps))
    return pd.DataFrame({"unique_id": servers, "ds": np.tile(steps, len(load)), "y": load[:, steps].ravel()})


def ours(load):
    """The seconds for a cycle, and for a refit."""
    config = settings(horizon=[f"{5 * steps}m" for steps in HORIZONS])
    advisor, first = Advisor(config), MONDAY // STEP
    for number, history in enumerate(load[:, :HISTORY]):
        advisor.ingest(series(history, STEP, f"s{number}"))
    list(advisor._advance(first + HISTORY, sparingly=False))
    refitting, model = cpu_seconds(lambda: refit(advisor.refit_job()))
    advisor._forecaster.adopt(model)

    def cycle(rows, step):
        advisor.ingest(batch_from_rows(rows, config))
        return list(advisor._advance(first + step + 1, sparingly=False))

    cycles = []
    for step in range(HISTORY, HISTORY + CYCLES):
        rows = long_form(load, [step]).set_axis(["server", "timestamp", "players"], axis=1)
        rows = pa.table(rows.assign(timestamp=(MONDAY + (step + 1) * STEP) // 1000))
        cycles.append(cpu_seconds(cycle, rows, step)[0])
    return np.mean(cycles), refitting


def theirs(load, objectives):
    """The seconds for a cycle, with a direct model for each horizon and objective."""
    day = DAY // STEP
    peer = MLForecast(
        models={
            name: LGBMRegressor(n_jobs=1, verbose=-1, **objective) for name, objective in objectives.items()
        },
        freq=1,
        lags=[1, 2, 3, 4, 6, 9, 12, 24, day - 12, day - 6, day - 3, day, 7 * day - 6, 7 * day],
        lag_transforms={1: [RollingMean(3), RollingMean(12), RollingMean(48), RollingStd(12)]},
    )
    peer.fit(long_form(load[:COPIED], np.arange(HISTORY)), horizons=HORIZONS, static_features=[])
    peer.preprocess(
        long_form(load, np.arange(HISTORY - 7 * day - 13, HISTORY)), horizons=HORIZONS, static_features=[]
    )

    def cycle(rows):
        peer.update(rows)
        return peer.predict(max(HORIZONS))

    return np.mean(
        [cpu_seconds(cycle, long_form(load, [step]))[0] for step in range(HISTORY, HISTORY + CYCLES)]
    )


def main():
    bounds = {"median": {"objective": "l1"}, "upper": {"objective": "quantile", "alpha": 0.95}}
    print("servers  loadsel s/cycle  mlforecast s/cycle  refit s  ms/forecast with a daily refit")
    for servers in (100, 10_000):
        load = simulated_load(servers)
        cycle, refitting = ours(load)
        each = 1000 * (cycle + refitting * STEP / DAY) / (servers * len(HORIZONS))
        print(f"{servers:7}  {cycle:15.3f}  {theirs(load, bounds):18.3f}  {refitting:7.1f}  {each:.4f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
