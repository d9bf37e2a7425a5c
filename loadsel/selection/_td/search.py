"""Episodes of elimination, pooled into one ranking."""

from math import ceil

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.selection._arrays import best_first, one_against_rest, positions, standardised
from loadsel.selection._td.agent import Agent, situation
from loadsel.selection._td.final_pass import learn_penalty, narrow
from loadsel.selection._td.scaling import by_shared_variance, for_classes
from loadsel.selection._td.splits import PENALTY, Split, Splits
from loadsel.selection.methods import Selection

EPISODES, EPISODES_PER_TRIAL = 40, 4
WORK_PRICE = 0.1  # the loss that one fit of all an episode's features is worth
SHORTLIST_SHARE, SHORTLIST_SURPLUS, MIN_SHORTLIST = 1 / 16, 4, 48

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
    wide = labelled and count > len(x)
    x = standardised(x).astype(np.float32, copy=False)
    x, y = (for_classes(x, y), y) if labelled else (x, standardised(y.astype(float)))
    splitting, exploring = np.random.default_rng(seed).spawn(2)  # so that the policy cannot alter the splits
    sizes, kept = [] if wanted else candidate_sizes(count), wanted or count
    scores, losses, work = np.zeros(count), [], 0
    splits = Splits(by_shared_variance(x) if wide else x, y, labelled, gap, splitting)
    for episode in range(1, episodes + 1):
        order, entered = best_first(scores), count
        if shortlist and episode.bit_count() > 1:  # episodes 1, 2, 4, 8... give every feature a new chance
            entered = _shortlisted(count, kept)
        split = splits.draw(order[:entered])
        work += _eliminate(order[:entered], wanted or 1, split, agent, exploring, learn)
        scores += 1 / (1 + positions(order) / (wanted or 1)) / episodes
        if sizes:
            curve = [split.fit(order[:size]).loss for size in sizes if size <= entered]
            losses.append(curve + curve[-1:] * (len(sizes) - len(curve)))
            kept = sizes[smallest_adequate(np.array(losses))]
    penalty = PENALTY
    if wide:
        best = best_first(scores)[: _shortlisted(count, kept) if shortlist else count]
        if learn and len(agent.penalties) > 1:
            work += learn_penalty(agent, splits, y, len(best), kept, ceil(episodes / EPISODES_PER_TRIAL))
        penalty = agent.best_penalty(exploring)
        order, fitted = narrow(best, kept, splits.unsplit(best), penalty)
        scores[order], work = scores[best], work + fitted  # the same scores, dealt out in the new order
    if wanted:
        return Selection(best_first(scores), wanted, scores, {}, work / count, penalty=penalty)

    best, targets = best_first(scores)[:kept], one_against_rest(y) if labelled else y[None]
    real = beyond_luck(x[:, best].astype(float), targets, count, gap is not None)
    best = best[real] if real.any() else best[:1]
    scores = _put_first(best, scores)
    mean_losses = dict(zip(sizes, np.mean(losses, axis=0).tolist(), strict=True))
    return Selection(
        best_first(scores), len(best), scores, mean_losses, work / count, not real.any(), penalty=penalty
    )


def _shortlisted(count: int, kept: int) -> int:
    return min(count, max(MIN_SHORTLIST, SHORTLIST_SURPLUS * kept, int(SHORTLIST_SHARE * count)))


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
        alive[:] = alive[best_first(fit.shares() * np.exp(agent.log_scales[alive]))]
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
