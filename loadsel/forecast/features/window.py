"""The last few hundred steps of each row, in the forms that features need."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, carried_forward, nan_to_zero
from loadsel.forecast.features.autoregression import Autoregression
from loadsel.forecast.features.history_reader import HistoryReader

WINDOW = 48  # steps that are looked at closely
SPAN = 683  # steps that are looked at at all

Named: TypeAlias = dict[str, Floats]  # each by horizon and row, or able to broadcast to that


@dataclass(frozen=True)
class Inputs:
    """What a feature tells the network. All but the `plain` ones are in load's unit, and scaled later."""

    base_forecasts: Named = field(default_factory=dict)  # simple forecasts of the change, to be blended
    changes: Named = field(default_factory=dict)  # other differences, which point up or down
    sizes: Named = field(default_factory=dict)  # amounts of movement or doubt
    plain: Named = field(default_factory=dict)  # about as large as 1

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(**{kind: named | getattr(other, kind) for kind, named in vars(self).items()})


class Window:
    """What only some features need is read when the first of them asks."""

    def __init__(self, reader: HistoryReader, slots: Ints, origins: Ints, horizons: Ints) -> None:
        self.reader, self.slots, self.horizons = reader, slots, horizons
        # In the daemon all rows share an origin, and then steps are worked out once and not for each row.
        self.origins = origins[:1] if origins.min() == origins.max() else origins
        self.ahead = horizons[:, None].astype(np.float32)
        latest = reader.windows(slots, self.origins, WINDOW)
        self.seen = ~np.isnan(latest)
        self.filled = _without_gaps(latest, self.seen)  # by row and step
        self.recent = np.ascontiguousarray(self.filled.T[::-1])  # the same, by lag and row
        self.last = self.recent[0]
        self.moves = np.abs(self.recent[:-1] - self.recent[1:])
        far = self.read_back(np.arange(1 - 7 * WINDOW, 1, 7))
        self.distant = np.sort(np.where(np.isnan(far), self.filled, far), axis=1).T - self.last  # low to high
        self.whole = _holds_whole_numbers(reader, slots, origins, self.recent[:12])

    def read_back(self, offsets: Ints) -> Floats:
        """The cells so many steps from each row's origin, by row and offset."""
        return self.reader.read(self.slots[:, None], self.origins[:, None] + offsets)

    @cached_property
    def cells(self) -> Floats:
        """By row and step, with gaps."""
        return self.reader.windows(self.slots, self.origins, SPAN)

    @cached_property
    def autoregression(self) -> Autoregression:
        reader = self.reader
        return reader.autoregressions.at(reader.read, self.slots, self.origins, reader.stagger(self.slots))


def _holds_whole_numbers(reader: HistoryReader, slots: Ints, origins: Ints, lately: Floats) -> Mask:
    """Zeros say nothing either way, so for an idle series the rest of its past decides."""
    whole = (lately == np.rint(lately)).all(axis=0)
    if len(idle := np.flatnonzero(~lately.any(axis=0))):
        earlier = reader.windows(slots[idle], np.broadcast_to(origins, len(slots))[idle], SPAN)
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
