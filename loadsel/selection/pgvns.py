"""Garcia-Torres and others' variable neighbourhood search over predominant groups."""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from loadsel.arrays import Floats, Ints, Mask
from loadsel.selection._arrays import followed_by_the_rest
from loadsel.selection._base import COUNT, SEED, Constraints
from loadsel.selection._information import BinnedSelector
from loadsel.selection._information.entropy import Information
from loadsel.selection.fcbf import predominant, relevant


class PGVNS(BinnedSelector):
    """Improve FCBF's subset under Hall's CFS merit, by shaking it and searching from there.

    A shake makes 1 to `most_moves` moves, one more after each failure. It finds the number of
    features itself; if more are asked for, the most relevant of the rest follow.

    Attributes
    ----------
    merit_ : the CFS merit of the subset found.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **BinnedSelector._parameter_constraints,
        **SEED,
        "most_moves": [COUNT],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        most_moves: int = 20,
        binning: str = "mdl",
        bins: int | None = None,
        task: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(n_features_to_select, binning=binning, bins=bins, task=task)
        self.most_moves = most_moves
        self.random_state = random_state

    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]:
        subsets, random = _Subsets(information), check_random_state(self.random_state)
        best, self.merit_ = subsets.climbed(subsets.leaders)
        moves = 1
        while moves <= self.most_moves:
            subset, merit = subsets.climbed(subsets.shaken(best, moves, random))
            if merit > self.merit_ + 1e-12:
                best, self.merit_, moves = subset, merit, 0
            moves += 1
        return followed_by_the_rest(subsets.features[best], information.class_uncertainty), int(best.sum())


class _Subsets:
    """Subsets of the relevant features, as masks over them."""

    def __init__(self, information: Information) -> None:
        self.features = features = relevant(information)
        self.leaders = np.isin(features, predominant(information))
        self._relevance = information.class_uncertainty[features]
        self._overlap = cache(lambda member: information.uncertainty(int(features[member]), features))
        groups = (
            np.array([self._overlap(leader) for leader in np.flatnonzero(self.leaders)]) >= self._relevance
        )
        groups[:, self.leaders] = np.eye(len(groups), dtype=bool)
        self._groups = groups

    def shaken(self, subset: Mask, moves: int, random: np.random.RandomState) -> Mask:
        """Each move draws a feature. An outsider joins; a member makes way for one of its groups'."""
        subset = subset.copy()
        for feature in random.randint(len(subset), size=moves):
            if subset[feature]:
                subset[feature] = False
                feature = random.choice(np.flatnonzero(self._groups[self._groups[:, feature]].any(axis=0)))
            subset[feature] = True
        return subset

    def climbed(self, subset: Mask) -> tuple[Mask, float]:
        """The subset after a greedy forward pass and a greedy backward pass, and its merit."""
        subset = subset.copy()
        overlaps: Floats = np.sum([self._overlap(member) for member in np.flatnonzero(subset)], axis=0)
        # The merit is relevance / sqrt(spread), where the spread sums the overlaps of all ordered pairs.
        relevance, spread = self._relevance[subset].sum(), max(1.0, overlaps[subset].sum())
        for sign in (1, -1):
            while len(options := np.flatnonzero(subset == (sign < 0))) > (sign < 0):
                relevances = relevance + sign * self._relevance[options]
                spreads = spread + 2 * sign * overlaps[options] + 1
                best = (relevances / np.sqrt(spreads)).argmax()
                if relevances[best] / np.sqrt(spreads[best]) <= relevance / np.sqrt(spread):
                    break
                subset[options[best]], relevance, spread = sign > 0, relevances[best], spreads[best]
                overlaps += sign * self._overlap(options[best])
        return subset, float(relevance / np.sqrt(spread))
