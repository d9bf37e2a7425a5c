import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loadsel.telemetry.grid import Grid

DEPTH, SLOTS = 150, 3
MOVES = st.tuples(
    st.sampled_from(["write", "paste", "advance", "rewind", "grow"]),
    st.integers(0, SLOTS - 1),
    st.integers(0, 20) | st.integers(0, 2 * DEPTH),
)


def new_grid(depth, slots):
    grid = Grid(depth, deep={"load"}, budget=1 << 30)
    grid.advance(1000)
    grid.reserve(slots, {"load"})
    return grid


@given(st.lists(MOVES, max_size=30))
def test_a_plane_holds_the_first_value_of_each_cell_within_its_depth(moves):
    grid, expected = new_grid(DEPTH, SLOTS), {}
    for value, (move, slot, distance) in enumerate(moves):
        steps = grid.newest - distance + np.arange({"write": 1, "paste": 7}.get(move, 0))
        if move == "write":
            grid.write("load", np.array([slot]), steps, np.array([value]))
        elif move == "paste":
            grid.paste("load", np.array([slot]), steps[0], np.full((1, len(steps)), value))
        elif move == "grow":
            grid.reserve(grid.slots + 1, {"load"})
        else:
            getattr(grid, move)(grid.newest + (distance if move == "advance" else -distance))
        expected = {(slot, step): value for step in steps.tolist()} | expected
        expected = {cell: v for cell, v in expected.items() if 0 <= grid.newest - cell[1] < DEPTH}

        first = grid.newest - 2 * DEPTH
        cells = grid.read("load", np.arange(SLOTS)[:, None], np.arange(first, grid.newest + DEPTH))
        assert {(row, first + at): cells[row, at] for row, at in np.argwhere(cells == cells)} == expected


def test_memory_follows_the_history_that_there_is():
    grid = new_grid(8000, 1000)
    for step in range(1000, 1100):
        grid.advance(step)
        grid.write("load", np.arange(1000), np.full(1000, step), np.ones(1000))
    assert grid._planes["load"].cells.nbytes <= 2 * 100 * 1000 * 4
