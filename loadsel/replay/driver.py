"""The engine under a simulated clock."""

from collections.abc import Callable, Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from loadsel.advisor import Advisor
from loadsel.arrays import Ints, run_starts
from loadsel.forecast.training import refit
from loadsel.replay.recorder import Recorder, Replay
from loadsel.settings import Settings
from loadsel.telemetry.batch import Batch, name_codes
from loadsel.times import step_of


def replay(trace: Batch, settings: Settings, progress: Callable[[float], None] = lambda _: None) -> Replay:
    """Run an advisor over a whole trace. `progress` hears the share that is done."""
    advisor, recorder = Advisor(settings), Recorder(settings)
    with threadpool_limits(1):  # the matrices are small, and results must not depend on the machine's cores
        for period, last_step, share in _periods(trace, settings.step, advisor.period_steps):
            advisor.ingest(period)
            recorder.add_period(list(advisor.steps(last_step)))
            if job := advisor.refit_job():
                advisor.adopt(model := refit(job))
                recorder.add_model(model)
            progress(share)
    return recorder.result()


def _periods(trace: Batch, step: int, period_steps: int) -> Iterator[tuple[Batch, int, float]]:
    """The samples of each period, its last step, and the share of the trace that ends there."""
    by_time = np.argsort(np.asarray(trace["time"]), kind="stable")  # a sorted copy would double the memory
    steps = step_of(np.asarray(trace["time"])[by_time], step)
    regular = np.arange(step_of(int(steps[0]), period_steps) * period_steps, steps[-1], period_steps)
    ends = np.union1d(regular, [*(_pool_changes(trace, by_time, steps) - 1), steps[-1]]).astype(int)
    ends = ends[ends >= steps[0]]
    edges = [0, *np.searchsorted(steps, ends, side="right")]
    del steps
    for end, first, last in zip(ends.tolist(), edges, edges[1:], strict=False):
        yield trace.take(by_time[first:last]), end, last / len(by_time)


def _pool_changes(trace: Batch, by_time: Ints, steps: Ints) -> Ints:
    """The steps at which a server changes pool. A period must not know of that ahead of time."""
    servers, pools = name_codes(trace["server"]), name_codes(trace["pool"])
    some_pool = np.empty(servers.max() + 2, pools.dtype)  # the last is for samples of no server
    some_pool[servers] = pools
    if (some_pool[servers] == pools).all():
        return steps[:0]
    servers, pools = servers[by_time], pools[by_time]
    order = np.argsort(servers, kind="stable")
    changes = np.setdiff1d(run_starts(servers[order], pools[order]), run_starts(servers[order]))
    return np.unique(steps[order[changes]])
