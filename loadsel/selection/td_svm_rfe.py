"""SVM-RFE whose cuts, penalty and criterion are steered by temporal-difference learning."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from loadsel.arrays import Array, Floats, Ints
from loadsel.errors import InputError
from loadsel.selection._base import COUNT, SEED, SIZE, TASK, Constraints, Selector
from loadsel.selection._td.agent import CUTS, PENALTIES, Agent
from loadsel.selection._td.search import EPISODES, search


class TDSVMRFE(Selector):
    """Eliminate features on many splits of the rows, learn from the held-out part, and pool the rankings.

    Columns are standardised inside, so their units do not matter. With class labels and more columns than
    rows, a final pass on all the rows orders the best features, with the penalty that did best in trials.

    Parameters
    ----------
    n_features_to_select : how many to keep. None keeps the fewest whose held-out loss matches the best.
    task : "classification", "regression", or "auto" to judge by the target.
    episodes : passes of elimination, each on a fresh split.
    time_ordered : whether rows are in time order, so that each split must test on later rows.
    gap : rows left out between the two sides of a time-ordered split.
    cuts : the actions, each a share of the surviving features to drop.
    penalties : the choices for the final pass, each a penalty on ||w||^2 for every feature in the model.
    shortlist : whether most episodes, and the final pass, start from the features that have done best so far.
    learn : False leaves Q, the penalties' values and the scales as they are, as the ablation's control.
    warm_start : whether `fit` starts from the last fit's `memory_`, matching features by name.
    random_state : the seed of the splits and of exploration.

    Attributes
    ----------
    scores_ : by column, a score in [0, 1] that falls along `order_`.
    scales_ : by column, the learned factor on the ranking criterion.
    q_values_ : by phase, trend of the loss, and index into `cuts`.
    penalty_ : the final pass's penalty. Where there is no such pass, the episodes' own, which is 10.
    losses_ : loss by number of features, when that number was chosen. Episodes share their rows and
        their scaling, so it is optimistic; cross-validate a Pipeline to estimate the error.
    may_be_luck_ : whether the number was chosen, and even the one feature kept did no better than noise.
    work_ : features fitted during elimination, as a multiple of all of them.
    memory_ : what a warm start resumes from, as JSON values and arrays.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(500, 30))
    >>> TDSVMRFE(random_state=0).fit(x, x[:, 3] - x[:, 7]).get_support(indices=True)
    array([3, 7])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SIZE,
        **TASK,
        **SEED,
        "episodes": [COUNT],
        "gap": [Interval(Integral, 0, None, closed="left")],
        **{name: ["boolean"] for name in ("time_ordered", "shortlist", "learn", "warm_start")},
        **{name: ["array-like"] for name in ("cuts", "penalties")},
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        task: str = "auto",
        episodes: int = EPISODES,
        time_ordered: bool = False,
        gap: int = 0,
        cuts: Sequence[float] = CUTS,
        penalties: Sequence[float] = PENALTIES,
        shortlist: bool = True,
        learn: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.task = task
        self.episodes = episodes
        self.time_ordered = time_ordered
        self.gap = gap
        self.cuts = cuts
        self.penalties = penalties
        self.shortlist = shortlist
        self.learn = learn
        self.warm_start = warm_start
        self.random_state = random_state

    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        if not len(self.cuts) or not all(0 < cut < 1 for cut in self.cuts):
            raise InputError(f"cuts is {self.cuts}; give shares between 0 and 1")
        if not len(self.penalties) or not all(0 < penalty < np.inf for penalty in self.penalties):
            raise InputError(f"penalties is {self.penalties}; give numbers above 0")
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))[self._columns]
        names = [str(name) for name in names.tolist()]
        memory = getattr(self, "memory_", {}) if self.warm_start else {}
        agent = Agent(names, memory, self.cuts, self.penalties)
        ranking = search(
            x,
            y,
            agent,
            check_random_state(self.random_state).randint(2**31),
            labelled=self.task_ == "classification",
            wanted=wanted,
            gap=self.gap if self.time_ordered or self.gap else None,
            episodes=self.episodes,
            learn=self.learn,
            shortlist=self.shortlist,
        )
        self.scores_ = self._by_column(ranking.scores)
        self.scales_ = np.exp(self._by_column(agent.log_scales))
        self.q_values_, self.memory_, self.penalty_ = agent.q, agent.memory(), ranking.penalty
        self.losses_, self.work_, self.may_be_luck_ = ranking.losses, ranking.work, ranking.may_be_luck
        return ranking.order, ranking.kept
