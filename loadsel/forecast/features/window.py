"""The last few hundred steps of each row, in the forms that features need."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, carried_forward, nan_to_zero
from loadsel.forecast.features.history_reader import HistoryReader

WINDOW = 48  # steps that are looked at closely
SPAN = 683  # steps that are looked at at all

Named: TypeAlias = dict[str, Floats]  # each by horizon and row, or able to broadcast to that


@dataclass(frozen=True)
class FeatureGroups:
    """Some features. All but the `plain` ones are in the unit of load, and are scaled later."""

    base_forecasts: Named = field(
        default_factory=dict
    )  # simple forecasts of the change, which the model blends
    changes: Named = field(default_factory=dict)  # other differences, which point up or down
    sizes: Named = field(default_factory=dict)  # amounts of movement or doubt
    plain: Named = field(default_factory=dict)  # about as large as 1

    def __or__(self, other: "FeatureGroups") -> "FeatureGroups":
        return FeatureGroups(**{kind: named | getattr(other, kind) for kind, named in vars(self).items()})


class Window:
    def __init__(self, reader: HistoryReader, slots: Ints, origins: Ints, horizons: Ints) -> None:
        self.reader, self.slots, self.horizons = reader, slots, horizons
        # In the daemon all rows share an origin, and then steps are worked out once and not for each row.
        self.origins = origins[:1] if origins.min() == origins.max() else origins
        self.ahead = horizons[:, None].astype(np.float32)
        self.cells = reader.windows(slots, self.origins, SPAN)  # by row and step, with gaps
        self.seen = ~np.isnan(self.cells[:, -WINDOW:])
        self.filled = _without_gaps(self.cells[:, -WINDOW:].copy(), self.seen)
        self.recent = np.ascontiguousarray(self.filled.T[::-1])  # the same, by lag and row
        self.last = self.recent[0]
        self.whole = _holds_whole_numbers(self.recent[:12], self.cells)
        self.autoregression = reader.autoregressions.at(
            reader.read, slots, self.origins, reader.stagger(slots)
        )


def _holds_whole_numbers(lately: Floats, cells: Floats) -> Mask:
    """Zeros say nothing either way, so for an idle series the rest of its past decides."""
    whole = (lately == np.rint(lately)).all(axis=0)
    idle = np.flatnonzero(~lately.any(axis=0))
    earlier = cells[idle]
    whole[idle] = 2 * (earlier > np.floor(earlier)).sum(axis=1) <= (earlier > 0).sum(axis=1)
    return np.asarray(whole)


def _without_gaps(cells: Floats, seen: Mask) -> Floats:
    """Gaps bridged by a straight line, or held level where only one side is known."""
    if len(gappy := np.flatnonzero(~seen.all(axis=1))):
        columns = np.arange(WINDOW, dtype=np.float32)
        known = np.stack([cells[gappy], np.where(seen[gappy], columns, np.nan)])
        (before, left), (after, right) = carried_forward(known), carried_forward(known[..., ::-1])[..., ::-1]
        line = before + (after - before) * (columns - left) / np.maximum(right - left, 1)
        cells[gappy] = nan_to_zero(np.where(np.isnan(line), np.fmax(before, after), line))
    return cells
