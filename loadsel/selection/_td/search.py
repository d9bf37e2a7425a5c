"""Episodes of elimination, pooled into one ranking."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.selection._arrays import best_first, one_against_rest, positions, standardised
from loadsel.selection._td.agent import Agent, situation
from loadsel.selection._td.splits import PENALTY, Split, Splits
from loadsel.selection.methods import Selection

EPISODES = 40
WORK_PRICE = 0.1  # the loss that one fit of all an episode's features is worth
SHORTLIST_SHARE, SHORTLIST_SURPLUS, MIN_SHORTLIST = 1 / 16, 4, 48
SQUASH = 2  # standard deviations
MIN_SPREAD = 0.5  # added to a variance within classes, which few samples estimate poorly

FORGONE_GAIN = 0.01  # the share of the best size's gain that a smaller size may give up
STRETCHES = 50  # of time, taken as independent of each other


def search(
    x: Floats,
    y: Floats,
    agent: Agent,
    seed: int,
    *,
    labelled: bool = False,
    wanted: int | None = None,
    gap: int | None = None,
    episodes: int = EPISODES,
    learn: bool = True,
    shortlist: bool = True,
) -> Selection:
    """Rank columns that all vary. Labels count from 0. With a `gap`, rows are in time order."""
    count = x.shape[1]
    x = standardised(x).astype(np.float32, copy=False)
    x, y = (_for_classes(x, y), y) if labelled else (x, standardised(y.astype(float)))
    splitting, exploring = np.random.default_rng(seed).spawn(2)  # so that the policy cannot alter the splits
    sizes, kept = [] if wanted else candidate_sizes(count), wanted or count
    scores, losses, work = np.zeros(count), [], 0
    splits = Splits(x, y, labelled, gap, splitting)
    for episode in range(1, episodes + 1):
        order, entered = best_first(scores), count
        if shortlist and episode.bit_count() > 1:  # episodes 1, 2, 4, 8... give every feature a new chance
            entered = min(count, max(MIN_SHORTLIST, SHORTLIST_SURPLUS * kept, int(SHORTLIST_SHARE * count)))
        split = splits.draw(order[:entered])
        work += _eliminate(order[:entered], wanted or 1, split, agent, exploring, learn)
        scores += 1 / (1 + positions(order) / (wanted or 1)) / episodes
        if sizes:
            curve = [split.fit(order[:size]).loss for size in sizes if size <= entered]
            losses.append(curve + curve[-1:] * (len(sizes) - len(curve)))
            kept = sizes[smallest_adequate(np.array(losses))]
    if wanted:
        return Selection(best_first(scores), wanted, scores, {}, work / count)

    best, targets = best_first(scores)[:kept], one_against_rest(y) if labelled else y[None]
    real = beyond_luck(x[:, best].astype(float), targets, count, gap is not None)
    best = best[real] if real.any() else best[:1]
    scores = _put_first(best, scores)
    mean_losses = dict(zip(sizes, np.mean(losses, axis=0).tolist(), strict=True))
    return Selection(best_first(scores), len(best), scores, mean_losses, work / count, not real.any())


def _for_classes(x: Floats, labels: Ints) -> Floats:
    """Outliers squashed, as Guyon does, and columns stretched where the classes are tight within."""
    x, sizes = standardised(np.tanh(x / SQUASH)), np.bincount(labels)
    sums = (labels == np.arange(len(sizes))[:, None]).astype(x.dtype) @ x
    within = 1 - (sums**2 / sizes[:, None]).sum(axis=0) / len(x)
    return np.asarray(x / np.sqrt(within + MIN_SPREAD).astype(x.dtype))


def _put_first(features: Ints, scores: Floats) -> Floats:
    """The scores, with all the others scaled down as far as it takes."""
    ceiling = 0.99 * scores[features].min()
    lowered = scores * ceiling / np.delete(scores, features).max(initial=ceiling)
    lowered[features] = scores[features]
    return np.asarray(lowered)


def _eliminate(
    features: Ints, wanted: int, split: Split, agent: Agent, random: np.random.Generator, learn: bool
) -> int:
    """One episode. Sorts `features` in place from best to worst, and counts the features that it fitted."""
    left = work = len(features)
    agent.episodes += learn
    fit, state = split.fit(features), situation(left / wanted, False)
    action = agent.act(state, random)
    while True:
        alive = features[:left]
        alive[:] = alive[best_first(_shares(fit.weights) * np.exp(agent.log_scales[alive]))]
        if left == wanted:
            return work
        left = max(wanted, min(left - 1, round(left * (1 - agent.cuts[action]))))
        before, fit = fit, split.fit(features[:left])
        next_state = situation(left / wanted, fit.loss > before.loss)
        next_action = agent.act(next_state, random)
        if learn:
            reward = before.loss - fit.loss - WORK_PRICE * left / len(features)
            agent.learn(state, action, reward, (next_state, next_action) if left > wanted else None)
            agent.rescale(next_state, features[:left], fit.credit)
        state, action, work = next_state, next_action, work + left


def _shares(weights: Floats) -> Floats:
    """Each feature's share of ||w||^2, summed over the classifiers so that each class has the same say."""
    squares = weights**2
    return np.asarray((squares / (squares.sum(axis=1, keepdims=True) + 1e-30)).sum(axis=0))


def candidate_sizes(count: int) -> list[int]:
    """Every small number of features, then steps of about a third."""
    sizes = [1]
    while sizes[-1] < count:
        sizes.append(min(count, max(sizes[-1] + 1, int(sizes[-1] * 4 / 3))))
    return sizes


def smallest_adequate(losses: Floats) -> int:
    """The first column of losses whose mean is within a standard error, or a trifle, of the best."""
    mean = losses.mean(axis=0)
    excess = losses - losses[:, [mean.argmin()]]
    allowed = np.maximum(excess.std(axis=0) / np.sqrt(len(losses)), FORGONE_GAIN * (1 - mean.min()))
    return int(np.argmax(excess.mean(axis=0) <= allowed))


def beyond_luck(x: Floats, targets: Floats, tried: int, time_ordered: bool) -> Mask:
    """Which columns, alone or beside the others, do better than the luckiest of `tried` noise columns would.

    Episodes share their rows, so a column that fits them all by chance passes every held-out test.
    Here its evidence is summed by stretches of time, which also exposes one that merely drifts.
    """
    rows, count = x.shape
    starts = np.arange(0, rows, max(1, rows // STRETCHES) if time_ordered else 1)
    inverse = np.linalg.inv(x.T @ x + PENALTY * count * np.eye(count))
    passed = np.zeros(count, bool)
    for target in targets - targets.mean(axis=1, keepdims=True):
        weights = inverse @ (target @ x)
        alone = np.add.reduceat(x * target[:, None], starts)
        pulls = np.add.reduceat(x * (target - x @ weights)[:, None], starts) @ inverse
        together = pulls - pulls.mean(axis=0) + weights / len(starts)
        for evidence in (alone, together):
            passed |= evidence.sum(axis=0) ** 2 > 2 * np.log(2 * tried) * (evidence**2).sum(axis=0)
    return passed
