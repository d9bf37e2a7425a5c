"""Does selection pay? Error and cost with each way of choosing signals.

    python -m tests.benchmarks.signals TRACE.parquet LOAD STEP HORIZON [noise | leader]

`noise` adds 200 metrics of noise, and `leader` also adds load from one horizon later, under noise.
The engine is given ten days at once, and then runs for four more with a refit each day.
"""

import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from loadsel.advisor import Advisor
from loadsel.forecast.training import refit
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY
from tests.support import settings

GIVEN_DAYS, RUN_DAYS, NOISE_METRICS = 10, 4, 200
METHODS = ("td-svm-rfe", "svm-rfe", "ig-rfe", "all", "load alone")


def with_additions(rows, config, addition):
    random = np.random.default_rng(0)
    added = {}
    if addition:
        # Half are white noise, and half drift as real metrics do.
        noise = pd.DataFrame(random.standard_normal((len(rows), NOISE_METRICS), np.float32), rows.index)
        half = NOISE_METRICS // 2
        noise.iloc[:, half:] = noise.iloc[:, half:].groupby(rows.server).cumsum()
        added |= {f"noise_{name}": column for name, column in noise.items()}
    if addition == "leader":
        later = rows.groupby("server")[config.load].shift(-config.horizon_steps[0])
        typical_change = (later - rows[config.load]).abs().groupby(rows.server).transform("mean")
        added["leader"] = later + 0.5 * typical_change * random.normal(size=len(rows))
    return pd.concat([rows, pd.DataFrame(added, rows.index)], axis=1)


def run(rows, config):
    advisor, (horizon,) = Advisor(config), config.horizon_steps
    day = DAY // config.step
    start = rows.timestamp.min().value // 10**6 // config.step + GIVEN_DAYS * day
    advisor.ingest(batch_from_rows(pa.table(rows.reset_index(drop=True)), config))
    list(advisor._advance(start, sparingly=False))
    made, spent = [], {"forecast": 0.0, "refit": 0.0}
    for first in range(start, start + RUN_DAYS * day, day):
        began = time.process_time()
        advisor._forecaster.adopt(refit(advisor._forecaster.prepare_refit()))
        spent["refit"] += time.process_time() - began
        began = time.process_time()
        made += [
            o.servers
            for last in range(first + 48, first + day + 1, 48)
            for o in advisor._advance(last, sparingly=False)
        ]
        spent["forecast"] += time.process_time() - began
    actual = [
        advisor._store.history.demand(f.slots, np.array(f.origin // config.step + horizon)) for f in made
    ]
    errors = np.array(
        [
            np.concatenate([abs(a - pick(f)) for a, f in zip(actual, made, strict=True)])
            for pick in (lambda f: f.median[:, 0], lambda f: f.observed)
        ]
    )
    error, last_value_error = errors[:, ~np.isnan(errors).any(axis=0)].mean(axis=1)
    model = advisor._forecaster.model
    ranked = [kept.metric for kept in model.features]
    return {
        "error / last value's": error / last_value_error,
        "signals": len(model.signals),
        "own features": len(model.own_features),
        "leader's rank": ranked.index("leader") + 1 if "leader" in ranked else "-",
        **{f"{name} s": seconds for name, seconds in spent.items()},
    }


def main(trace, load, step, horizon, addition=None):
    rows = pd.read_parquet(trace).sort_values("timestamp", kind="stable")
    rows = rows[rows.timestamp < rows.timestamp.min() + pd.Timedelta(days=GIVEN_DAYS + RUN_DAYS)]
    values = {"load": load, "step": step, "horizon": [horizon]}
    rows = with_additions(rows, settings(**values), addition)
    table = {
        method: run(rows[["timestamp", "server", load]], settings(**values))
        if method == "load alone"
        else run(rows, settings(**values, selector=method))
        for method in METHODS
    }
    print(pd.DataFrame(table).T.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
