"""Forward selection by mutual information: MIFS, mRMR and CMIM. Each keeps half unless told."""

from collections.abc import Callable
from numbers import Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from loadsel.arrays import Floats, Ints
from loadsel.selection._arrays import best_first, followed_by_the_rest
from loadsel.selection._base import Constraints, or_half
from loadsel.selection._information import BinnedSelector
from loadsel.selection._information.entropy import Information, settled

FIRST_BATCH = 128


class MIFS(BinnedSelector):
    """Battiti's criterion: I(f; C) - beta * the sum of I(f; s) over the selected features s."""

    _parameter_constraints: ClassVar[Constraints] = {
        **BinnedSelector._parameter_constraints,
        "beta": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        beta: float = 1.0,
        binning: str = "quantile",
        bins: int | None = None,
        task: str = "auto",
    ) -> None:
        super().__init__(n_features_to_select, binning=binning, bins=bins, task=task)
        self.beta = beta

    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]:
        return _penalising_redundancy(information, wanted, lambda _: self.beta)


class MRMR(BinnedSelector):
    """Peng's criterion: I(f; C) - the mean of I(f; s) over the selected features s."""

    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]:
        return _penalising_redundancy(information, wanted, lambda selected: 1 / selected)


class CMIM(BinnedSelector):
    """Fleuret's criterion: the least of I(f; C) and of I(f; C | s) over the selected features s."""

    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]:
        # A score never exceeds the relevance, so the less relevant wait until they could win.
        queue = best_first(information.relevance)
        wanted, scores = or_half(wanted, len(queue)), information.relevance.copy()
        chosen, admitted = [queue[0]], min(FIRST_BATCH, len(queue))

        def condition(features: Ints, given: int) -> None:
            scores[features] = np.minimum(
                scores[features], settled(information.relevance_given(given, features))
            )

        while len(chosen) < wanted:
            scores[chosen[-1]] = -np.inf
            condition(queue[:admitted], chosen[-1])
            while admitted < len(queue) and scores[queue[admitted]] >= scores[queue[:admitted]].max():
                batch = queue[admitted : 2 * admitted]
                for feature in chosen:
                    condition(batch, feature)
                admitted += len(batch)
            chosen.append(scores.argmax())
        return followed_by_the_rest(np.array(chosen), information.relevance), wanted


def _penalising_redundancy(
    information: Information, wanted: int | None, weight: Callable[[int], float]
) -> tuple[Ints, int]:
    # A column left in one bin repeats nothing, and would win for that alone.
    gain: Floats = np.where(information.entropy > 1e-12, information.relevance, -1e9)
    wanted, redundancy = or_half(wanted, len(gain)), np.zeros(len(gain))
    chosen = [int(gain.argmax())]
    while len(chosen) < wanted:
        gain[chosen[-1]] = -np.inf
        redundancy += information.mutual(chosen[-1], information.features)
        chosen.append(int(settled(gain - weight(len(chosen)) * redundancy).argmax()))
    return followed_by_the_rest(np.array(chosen), information.relevance), wanted
