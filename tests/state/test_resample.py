import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.settings import Settings
from loadsel.telemetry.blocks import Block
from loadsel.telemetry.metric_names import HELD, INFERRED, own_names
from loadsel.telemetry.resample import aligned, resampled
from loadsel.times import MINUTE


def block_of(first, **metrics):
    cells = {name: np.array([values], np.float32) for name, values in metrics.items()}
    return Block(first, first + len(next(iter(metrics.values()))), pa.array(["a"]), pa.array(["p"]), cells)


@given(
    st.lists(st.just(np.nan) | st.integers(0, 99), min_size=1, max_size=40),
    *[st.integers(1, 9)] * 4,
)
def test_a_new_cell_is_the_mean_over_its_time_wherever_blocks_are_cut(values, first, width, old, new):
    blocks = [block_of(first + at, cpu=values[at : at + width]) for at in range(0, len(values), width)]
    found = [
        (step, value)
        for block in aligned(blocks, old * MINUTE, new * MINUTE)
        for result in [resampled(block, old * MINUTE, new * MINUTE)]
        for step, value in enumerate(result.metrics["cpu"][0].tolist(), result.first)
        if not np.isnan(value)
    ]
    by_step = {}
    for minute, value in enumerate(np.repeat(values, old), (first - 1) * old):
        if not np.isnan(value):
            by_step.setdefault(minute // new + 1, []).append(value)
    assert len(found) == len(by_step)
    assert dict(found) == pytest.approx({step: np.mean(each) for step, each in by_step.items()})


def test_a_longer_step_keeps_the_whole_of_a_demand_that_was_inferred():
    names = own_names(Settings().pool("p"), is_pool=True)
    block = block_of(1, **{names[INFERRED]: [np.nan, 0, 0, 900], names[HELD]: [np.nan, 0, 0, 60]})
    assert [cells.item() for cells in resampled(block, MINUTE, 4 * MINUTE).metrics.values()] == [900, 60]


def test_peaks_facts_and_phases_keep_their_meaning():
    values = [1, 9, 2, np.nan]
    block = block_of(1, capacity=values, **{":peak:cpu": values, ":last:cpu": values, ":phase:cpu": [1] * 4})
    found = {name: cells.item() for name, cells in resampled(block, MINUTE, 4 * MINUTE).metrics.items()}
    assert found == {"capacity": 2, ":peak:cpu": 9, ":last:cpu": 2, ":phase:cpu": 0.625}
