"""How the samples of a step become its cells."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, run_ends, run_starts
from loadsel.telemetry.batch import FACTS
from loadsel.telemetry.planes import LAST, LOAD, PHASE, peak_of
from loadsel.telemetry.samples import Samples
from loadsel.telemetry.zones import BUSIEST_ZONE
from loadsel.times import step_of


class Cells(NamedTuple):
    plane: str
    metric: int  # the code of the metric that the plane is made from
    slots: Ints
    steps: Ints
    values: Floats
    samples: Ints  # how many samples each cell stands for; none in a plane that repeats another's

    def rows(self, which: Ints | Mask) -> "Cells":
        return Cells(self.plane, self.metric, *(column[which] for column in self[2:]))


def cells_of(samples: Samples, names: list[str], step: int, peaks: Collection[str]) -> Iterator[Cells]:
    """The cells of each plane, from samples that are in order and merged over zones."""
    firsts = run_starts(samples.metric)
    for first, last in zip(firsts, run_ends(firsts, samples.size), strict=True):
        metric = int(samples.metric[first])
        name = names[metric]
        slot, time, value = (c[first : last + 1] for c in (samples.slot, samples.time, samples.value))
        if name == BUSIEST_ZONE:  # its samples still name a zone, so they are in order of that
            order = np.lexsort((time, slot))
            slot, time, value = slot[order], time[order], value[order]
        steps = step_of(time, step)
        starts = run_starts(slot, steps)
        ends = run_ends(starts, len(time))
        counts = ends - starts + 1
        place = (slot[starts], steps[starts])

        values = value[ends] if name in FACTS else np.add.reduceat(value, starts) / counts
        yield Cells(name, metric, *place, values, counts)
        derived = {peak_of(name): np.maximum.reduceat(value, starts)} if name in peaks else {}
        if name == LOAD:
            derived[LAST] = value[ends]
            derived[PHASE] = np.add.reduceat(time - (steps - 1) * step, starts) / (counts * step)
        for plane, values in derived.items():
            yield Cells(plane, metric, *place, values, np.zeros_like(counts))
