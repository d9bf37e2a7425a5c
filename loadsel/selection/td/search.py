"""Episodes of elimination, pooled into one ranking."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.selection.columns import best_first, positions, standardised
from loadsel.selection.td.agent import ACTIONS, Agent, situation
from loadsel.selection.td.splits import Fit, Split, splits

EPISODES = 40
JUDGING_STRENGTH = 1.0  # every reward comes from the same kind of model, whatever the action
WORK_PRICE = 0.02  # the loss that one fit of all the features is worth
FORGONE_GAIN = 0.01  # the share of the best size's gain that a smaller size may give up


@dataclass(frozen=True)
class Ranking:
    order: Ints  # every column, best first
    kept: int
    scores: Floats  # by column, in (0, 1]
    losses: dict[int, float]  # held out, by number of features, if that number was to be chosen
    work: float  # features fitted, as a multiple of all of them


def search(
    x: Floats,
    y: Floats,
    agent: Agent,
    random: np.random.Generator,
    *,
    labelled: bool = False,
    wanted: int | None = None,
    gap: int | None = None,
    episodes: int = EPISODES,
    learn: bool = True,
) -> Ranking:
    """Rank columns that all vary. Labels count from 0. With a `gap`, rows are in time order."""
    count = x.shape[1]
    x = standardised(x).astype(np.float32, copy=False)
    y = y if labelled else standardised(y.astype(float))
    sizes = [] if wanted else _sizes(count)
    scores, losses, work = np.zeros(count), [], 0.0
    for split in islice(splits(x, y, labelled, gap, random), episodes):
        order, spent = _episode(split, agent, wanted or 1, random, learn)
        scores += 1 / (1 + positions(order) / (wanted or 1)) / episodes
        losses.append([split.fit(order[:size], JUDGING_STRENGTH).loss for size in sizes])
        work += spent
    kept = wanted or sizes[_smallest_adequate(np.array(losses))]
    curve = dict(zip(sizes, np.mean(losses, axis=0).tolist(), strict=True))
    return Ranking(best_first(scores), kept, scores, curve, work)


def _episode(
    split: Split, agent: Agent, wanted: int, random: np.random.Generator, learn: bool
) -> tuple[Ints, float]:
    """One pass of elimination. Gives the features from best to worst, and the work done."""
    count = len(agent.log_scales)
    order, left, work = np.arange(count), count, 1.0
    agent.episodes += learn
    fit = split.fit(order, JUDGING_STRENGTH)
    state = situation(count / wanted, False)
    action = agent.act(state, random)
    while True:
        share, strength = ACTIONS[action]
        alive = order[:left]
        refitted = strength != JUDGING_STRENGTH
        judge = split.fit(alive, strength) if refitted else fit
        order[:left] = alive[np.argsort(-_criterion(judge, split, alive) * np.exp(agent.log_scales[alive]))]
        if left == wanted:
            return order, work
        survivors = max(wanted, min(left - 1, round(left * (1 - share))))
        after = split.fit(order[:survivors], JUDGING_STRENGTH)
        spent = (survivors + refitted * left) / count

        next_state = situation(survivors / wanted, after.loss > fit.loss)
        next_action = agent.act(next_state, random)
        if learn:
            future = agent.q[next_state][next_action] if survivors > wanted else 0.0
            agent.learn(state, action, fit.loss - after.loss - WORK_PRICE * spent + future)
            agent.rescale(order[:survivors], after.credit)
        state, action, fit, left, work = next_state, next_action, after, survivors, work + spent


def _criterion(fit: Fit, split: Split, alive: Ints) -> Floats:
    merit = np.abs(fit.weights) * split.relevance[:, alive]
    return np.asarray((merit / (merit.sum(axis=1, keepdims=True) + 1e-30)).max(axis=0))


def _sizes(count: int) -> list[int]:
    """Every small number of features, then steps of about a third."""
    sizes = [1]
    while sizes[-1] < count:
        sizes.append(min(count, max(sizes[-1] + 1, int(sizes[-1] * 4 / 3))))
    return sizes


def _smallest_adequate(losses: Floats) -> int:
    """The first column of losses whose mean is within a standard error, or a trifle, of the best."""
    mean = losses.mean(axis=0)
    excess = losses - losses[:, [mean.argmin()]]
    allowed = np.maximum(excess.std(axis=0) / np.sqrt(len(losses)), FORGONE_GAIN * (1 - mean.min()))
    return int(np.argmax(excess.mean(axis=0) <= allowed))
