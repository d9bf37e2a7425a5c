"""Yu and Liu's fast correlation-based filter."""

import numpy as np

from loadsel.arrays import Ints
from loadsel.selection._arrays import best_first, followed_by_the_rest
from loadsel.selection._information import BinnedSelector
from loadsel.selection._information.entropy import Information


class FCBF(BinnedSelector):
    """Keep the predominant features: those that no better feature explains as well as they explain the class.

    It finds their number itself. If more are asked for, the most relevant of the rest follow.
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        binning: str = "mdl",
        bins: int | None = None,
        task: str = "auto",
    ) -> None:
        super().__init__(n_features_to_select, binning=binning, bins=bins, task=task)

    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]:
        chosen = predominant(information)
        return followed_by_the_rest(chosen, information.class_uncertainty), len(chosen)


def relevant(information: Information) -> Ints:
    """The features that say anything about the class, best first. There is always one."""
    uncertainty = information.class_uncertainty
    return best_first(uncertainty)[: max(1, np.count_nonzero(uncertainty > 0))]


def predominant(information: Information) -> Ints:
    chosen, uncovered = [], relevant(information)
    while len(uncovered):
        best, rest = uncovered[0], uncovered[1:]
        chosen.append(best)
        uncovered = rest[information.uncertainty(best, rest) < information.class_uncertainty[rest]]
    return np.array(chosen)
