"""What a series did at the same point of its earlier cycles: days, weeks, hours or its own period.

Arrays here have rows on their last axis, so that every operation runs over long, contiguous vectors.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.cells import Reader, known_mean, middle, zeroed

BACK = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19])  # steps before the origin at which cycles are compared
RISES = [1, 3, 6]  # positions in BACK
NARROW, WIDE = np.array([0, -1, 1]), np.array([0, -1, 1, -2, 2, -4, 4])  # steps around a target


class Profile(NamedTuple):
    """The typical cycle, relative to its mean over `BACK`."""

    behind: Floats  # by `BACK` and row
    ahead: Floats  # by horizon and row, like the rest
    smooth: Floats  # `ahead`, averaged with its neighbours
    level: Floats  # the typical reading at the target, not relative to anything
    change: Floats  # the typical change from the origin's twin to the target
    risen: Floats  # by `RISES` and row: the typical change up to the origin's twin
    latest: Floats  # the change to the target in the most recent cycle
    highest: Floats  # the largest change to the target
    disagreement: Floats  # between the cycles, on that change
    known: Floats  # the share of cycles that were seen


def profile(
    read: Reader,
    slots: Ints,
    origins: Ints,
    then: Ints,
    ahead: Ints,
    level: Floats | None,
    blur: Ints = NARROW,
) -> Profile:
    """`then` holds the origin's twin in each cycle, and `ahead` the offset of each target from it.

    With a `level`, each cycle is first rescaled to it.
    """
    around = (ahead[:, None] + blur[:, None]).reshape(-1, ahead.shape[-1])
    offsets = np.concatenate([np.broadcast_to(-BACK[:, None], (len(BACK), ahead.shape[-1])), around])
    cells = _bridged(read, slots, then[:, None] + offsets, origins)
    if np.isnan(np.fmax.reduce(cells, axis=None)):  # no cycle was seen, so one row can stand for all
        cells, level = cells[..., :1], None
    targets = slice(len(BACK), None, len(blur))
    raw = middle(cells[:, targets])
    base = known_mean(cells[:, : len(BACK)], axis=1)[:, None]
    cells -= base
    if level is not None:
        slack = 0.3 * np.fmax.reduce(np.abs(cells), axis=(0, 1)) + 1e-30
        cells *= np.clip((level + slack) / (base + slack), 0.3, 3)
    typical = middle(cells)
    changes = cells[:, targets] - cells[:, :1]
    from_origin = zeroed(middle(np.concatenate([changes, cells[:, RISES] - cells[:, :1]], axis=1)))
    behind = zeroed(typical[: len(BACK)])
    near = np.where(np.isnan(typical), behind[0], typical)[len(BACK) :].reshape(len(ahead), len(blur), -1)
    return Profile(
        behind=behind,
        ahead=near[:, 0],
        smooth=near.mean(axis=1),
        level=raw,
        change=from_origin[: len(ahead)],
        risen=-from_origin[len(ahead) :],
        latest=zeroed(changes[0]),
        highest=zeroed(np.fmax.reduce(changes)),
        disagreement=zeroed(known_mean(np.abs(changes - from_origin[: len(ahead)]), axis=0)),
        known=(changes == changes).mean(axis=0, dtype=np.float32),
    )


def _bridged(read: Reader, slots: Ints, steps: Ints, origins: Ints) -> Floats:
    """The cells, with a gap of one step filled from either side. Nothing after the origin is used."""
    cells = read(slots, np.minimum(steps, origins))
    missing = np.isnan(cells)
    gaps = np.flatnonzero(missing & ~missing.all(axis=1, keepdims=True))
    if len(gaps):
        cycle, offset, row = np.unravel_index(gaps, cells.shape)
        at, origins = (
            np.broadcast_to(steps, cells.shape)[cycle, offset, row],
            np.broadcast_to(origins, len(slots)),
        )
        cells.reshape(-1)[gaps] = read(slots[row], np.minimum(at + np.array([[-1], [1]]), origins[row])).mean(
            axis=0
        )
    return cells
