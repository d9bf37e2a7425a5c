"""The players' wall clock, on which days and weeks repeat even when an hour is skipped or doubled."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.times import DAY


@dataclass(frozen=True)
class Clock:
    step: int
    timezone: str

    def local(self, times: Ints) -> Ints:
        """Wall-clock times, counted as if they were UTC."""
        if self.timezone == "UTC":
            return times
        zoned = pa.array(times.ravel(), pa.timestamp("ms", self.timezone))
        return np.asarray(pc.local_timestamp(zoned).cast(pa.int64())).reshape(times.shape)

    def days_before(self, steps: Ints, days: Ints) -> Ints:
        """The steps at which the wall clock showed the same time, so many days earlier."""
        times = steps * self.step
        earlier = times - days * DAY
        earlier += (self.local(times) - times) - (self.local(earlier) - earlier)
        return np.asarray(np.rint(earlier / self.step), np.int64)
