"""Lin, Li, Ren, Luo and Qi's recursive elimination by interaction gain."""

from numbers import Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from loadsel.arrays import Ints
from loadsel.selection._arrays import best_first, followed_by_the_rest
from loadsel.selection._base import Constraints, or_half
from loadsel.selection._information import BinnedSelector
from loadsel.selection._information.entropy import Information, settled


class IGRFE(BinnedSelector):
    """Score each feature by its symmetrical uncertainty with the class, plus its mean normalised
    interaction gain with the other survivors. Drop the lowest `share` of them, and repeat.

    It keeps half unless told. Supervised binning looks at one feature at a time, and so hides
    pairs that matter only together; the default does not.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **BinnedSelector._parameter_constraints,
        "share": [Interval(Real, 0, 1, closed="left")],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        share: float = 0.05,
        binning: str = "quantile",
        bins: int | None = None,
        task: str = "auto",
    ) -> None:
        super().__init__(n_features_to_select, binning=binning, bins=bins, task=task)
        self.share = share

    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]:
        count = len(information.entropy)
        informative = information.entropy > 1e-12
        # Each pair's gain is added once and taken away once. Storing the pairs would take gigabytes.
        alive, totals, dropped = np.flatnonzero(informative), np.zeros(count), list[int]()
        for place, feature in enumerate(alive[:-1]):
            later = alive[place + 1 :]
            gains = information.interaction(feature, later)
            totals[feature] += gains.sum()
            totals[later] += gains
        while len(alive):
            scores = information.class_uncertainty[alive] + totals[alive] / max(1, len(alive) - 1)
            worst = best_first(settled(scores))[::-1][: max(1, int(self.share * len(alive)))]
            gone, alive = alive[worst], np.delete(alive, worst)
            dropped += gone.tolist()
            totals[alive] -= sum(information.interaction(feature, alive) for feature in gone)
        order = followed_by_the_rest(np.array(dropped[::-1], int), information.relevance)
        return order, or_half(wanted, count)
