import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loadsel.telemetry.ring_buffer import MetricMatrices

DEPTH, SLOTS = 150, 3
MOVES = st.tuples(
    st.sampled_from(["write", "paste", "advance", "rewind", "grow"]),
    st.integers(0, SLOTS - 1),
    st.integers(0, 20) | st.integers(0, 2 * DEPTH),
)


def new_grid(depth, slots):
    matrices = MetricMatrices(depth, deep={"load"}, budget=1 << 30)
    matrices.advance(1000)
    matrices.reserve(slots, {"load"})
    return matrices


@given(st.lists(MOVES, max_size=30))
def test_a_matrix_holds_the_first_value_of_each_cell_within_its_depth(moves):
    matrices, expected = new_grid(DEPTH, SLOTS), {}
    for value, (move, slot, distance) in enumerate(moves):
        steps = matrices.newest - distance + np.arange({"write": 1, "paste": 7}.get(move, 0))
        if move == "write":
            matrices.write("load", np.array([slot]), steps, np.array([value]))
        elif move == "paste":
            matrices.paste("load", np.array([slot]), steps[0], np.full((1, len(steps)), value))
        elif move == "grow":
            matrices.reserve(matrices.slots + 1, {"load"})
        else:
            getattr(matrices, move)(matrices.newest + (distance if move == "advance" else -distance))
        expected = {(slot, step): value for step in steps.tolist()} | expected
        expected = {cell: v for cell, v in expected.items() if 0 <= matrices.newest - cell[1] < DEPTH}

        first = matrices.newest - 2 * DEPTH
        cells = matrices.read("load", np.arange(SLOTS)[:, None], np.arange(first, matrices.newest + DEPTH))
        assert {(row, first + at): cells[row, at] for row, at in np.argwhere(cells == cells)} == expected


def test_memory_follows_the_history_that_there_is():
    matrices = new_grid(8000, 1000)
    for step in range(1000, 1100):
        matrices.advance(step)
        matrices.write("load", np.arange(1000), np.full(1000, step), np.ones(1000))
    assert matrices._matrices["load"].cells.nbytes <= 2 * 100 * 1000 * 4
