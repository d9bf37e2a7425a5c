"""Choosing the features of load's own history that are worth computing."""

from functools import cache
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, State, nan_mean, nan_to_zero, signed_log
from loadsel.forecast.choice.selector import rows_within, select_features
from loadsel.forecast.features.catalog import CATALOG, EVERY_FEATURE, OPTIONAL, REQUIRED
from loadsel.forecast.model import Model
from loadsel.forecast.network import UPPER
from loadsel.forecast.training_set import TrainingSet
from loadsel.settings import Settings

PRICE = 0.025  # the share of the loss that all the features' CPU time is worth
BOUND_SHARE = 0.4  # of the loss; the rest is the median's
UNTAPPED = 0.001  # the share of the loss that training on the fleet may yet remove by any feature
MAX_EXAMPLES = 8000


class OwnChoice(NamedTuple):
    gains: dict[str, float]  # for each kept feature, the share of the loss that it removes beside the others
    memory: State


def price_of(names: frozenset[str]) -> float:
    return PRICE * sum(CATALOG[name].cost for name in names) / 100


def choose_own_features(training_set: TrainingSet, settings: Settings, memory: State) -> OwnChoice:
    """From the selector's last feature to its first, drop each whose absence costs less than its price.

    A standard error counts against dropping it, so a short history keeps most of them.
    The pretrained network is the judge. It has not seen these rows, and favours no earlier choice.
    """
    judge = _Judge(training_set.thinned(MAX_EXAMPLES))
    kept = EVERY_FEATURE
    if settings.selector != "all":
        worth, memory = _worth(judge, settings, memory)
        for name in sorted(OPTIONAL, key=lambda name: worth[name] / CATALOG[name].cost):
            lost = judge.losses(kept - {name}) - judge.losses(kept)
            if lost.sum() + np.sqrt(lost @ lost) + UNTAPPED < price_of(frozenset({name})):
                kept -= {name}
    loss = judge.losses(kept).sum() + 1e-30
    gains = {name: 1 - loss / (judge.losses(kept - {name}).sum() + 1e-30) for name in sorted(kept)}
    return OwnChoice({name: max(0.0, float(gain)) for name, gain in gains.items()}, memory)


class _Judge:
    """How the pretrained network does with any set of features."""

    def __init__(self, training_set: TrainingSet) -> None:
        self.training_set, self._weight = training_set, training_set.weight
        self.outputs = cache(self._outputs)
        self._usual = self._errors(EVERY_FEATURE).sum(axis=1) + 1e-30

    def losses(self, names: frozenset[str]) -> Floats:
        """By row. With every feature they sum to 1."""
        return np.asarray(np.array([1 - BOUND_SHARE, BOUND_SHARE]) / self._usual @ self._errors(names))

    def _outputs(self, names: frozenset[str]) -> Floats:
        """The median change and the spread, by horizon and row."""
        features = self.training_set.features.only(names)
        outputs = Model(own_features=names).network_in_use.predict(*features.flattened())
        return np.reshape(outputs, (2, *features.scale.shape))

    def _errors(self, names: frozenset[str]) -> Floats:
        median, spread = self.outputs(names)
        miss = self.training_set.change - median
        over = miss - spread
        errors = np.array([np.abs(miss), over * (UPPER - (over < 0))])
        return np.asarray(nan_to_zero(self._weight * errors).sum(axis=1))


def _worth(judge: _Judge, settings: Settings, memory: State) -> tuple[dict[str, float], State]:
    """Each feature's score from the selector, for the change and for the spread together.

    A feature's column is how it moves the forecast when it is added to the required ones.
    """
    training_set = judge.training_set
    median, spread = judge.outputs(REQUIRED)
    medians, spreads = np.stack([judge.outputs(REQUIRED | {name}) for name in OPTIONAL], axis=1)
    miss = training_set.change - median
    questions = {
        "change": (signed_log(medians - median), signed_log(miss)),
        "spread": (np.log(spreads / spread), signed_log(np.maximum(miss, 0) / spread)),
    }
    selections = {
        question: select_features(
            settings.selector,
            effects.mean(axis=1).T,
            nan_to_zero(nan_mean(target, axis=0)),
            gap=rows_within(training_set.horizons.max(), training_set.origins),
            memory=memory.get(question, {}),
            seed=settings.seed,
        )
        for question, (effects, target) in questions.items()
    }
    scores = (1 - BOUND_SHARE) * selections["change"].scores + BOUND_SHARE * selections["spread"].scores
    memory = {question: selection.memory for question, selection in selections.items()}
    return dict(zip(OPTIONAL, scores.tolist(), strict=True)), memory
