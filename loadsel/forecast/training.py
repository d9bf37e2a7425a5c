"""Choosing signals and fitting the model. It needs only the job, so it can run in another process."""

from dataclasses import dataclass, replace

import numpy as np

from loadsel.arrays import Floats, Mask, State, nan_mean, nan_to_zero, signed_log
from loadsel.forecast.model import KeptFeature, Model, flattened
from loadsel.forecast.network import BATCH, Examples, Network
from loadsel.forecast.training_set import TrainingSet, shared_out
from loadsel.selection._arrays import positions, standardised, varying
from loadsel.selection._td.agent import Agent
from loadsel.selection._td.search import search
from loadsel.selection.methods import SELECTION_METHODS, Selection
from loadsel.settings import Settings

MAX_TRAINING_STEPS, PASSES, LEARNING_RATE = 500, 5, 4e-4
REGULARISATION = 2400  # towards the pretrained weights, divided by the root of the examples in history
SIZE_MATTERS = 0.85  # 0 would weigh all servers alike, and 1 by their error in players
RESELECTION_EFFORT = 0.4  # with less new history, load's own features keep their ranks
STABILITY_MEMORY = 0.75
TEST_STRETCHES = 12
MAX_KEPT = 16  # by the selectors that cannot tell how many features are worth keeping
RELIEF_ROWS = 500


@dataclass(frozen=True)
class RefitJob:
    settings: Settings
    now: int
    previous: Model
    training_set: TrainingSet
    effort: float  # the share of a full refit that is called for


def refit(job: RefitJob) -> Model:
    """The new model; or the previous one, dated now, if the new one tests worse."""
    is_settled = job.effort < RESELECTION_EFFORT and not job.training_set.candidates and job.previous.features
    chosen = replace(job.previous, fitted_at=job.now) if is_settled else _choose_signals(job)
    training_set, tested = job.training_set, _held_out(job)
    examples = _examples(training_set, chosen, ~tested)
    signals = list(chosen.signals)
    network = job.previous.network_for(signals).trained(
        examples,
        steps=min(int(job.effort * MAX_TRAINING_STEPS), 20 + PASSES * len(examples.change) // BATCH),
        rate=LEARNING_RATE / job.effort**0.5,  # fewer steps are longer ones
        random=np.random.default_rng([job.settings.seed, job.now]),
        reference=Model().network_for(signals),
        regularisation=REGULARISATION / (training_set.population * len(training_set.horizons)) ** 0.5,
    )
    model = replace(chosen, network=network)
    if not _tests_worse(model, job.previous, training_set, tested):
        return model
    kept = job.previous.features or tuple(f for f in chosen.features if f.metric == job.settings.load)
    return replace(chosen, network=job.previous.network, signals=job.previous.signals, features=kept)


def _choose_signals(job: RefitJob) -> Model:
    """A model with its features chosen, and the pretrained network.

    The selector ranks load's own history along with the other metrics. The network is built on that
    history, so all of it stays; other metrics stay only if the selector keeps them.
    """
    training_set, load, previous = job.training_set, job.settings.load, job.previous
    own = len(training_set.features.names)
    names = [
        *(f"{load}:{name}" for name in training_set.features.names),
        *(s.name for s in training_set.candidates),
    ]
    columns = np.concatenate([training_set.features.inputs[:own].mean(axis=1), training_set.signals])
    horizon_share = training_set.horizons.max() / (np.ptp(training_set.origins) + 1)
    selection = select_features(
        job.settings.selector,
        names,
        columns.T,
        nan_mean(signed_log(training_set.change), axis=0),
        gap=int(np.ceil(horizon_share * len(training_set.origins))),
        memory=previous.selector_memory,
        seed=job.settings.seed,
    )
    chosen = {names[column] for column in selection.order[: selection.kept]}
    memory = STABILITY_MEMORY if previous.stability else 0
    stability = {n: memory * previous.stability.get(n, 0) + (1 - memory) * (n in chosen) for n in names}

    kept = [int(column) for column in selection.order if column < own or names[column] in chosen]
    metrics = [load] * own + [signal.metric for signal in training_set.candidates]
    shares = selection.scores[kept] / (selection.scores[kept].sum() or 1)
    leads = _leads(columns[kept], training_set.path) * job.settings.step
    return Model(
        signals=tuple(training_set.candidates[column - own] for column in kept if column >= own),
        features=tuple(
            KeptFeature(names[column], metrics[column], share, lead, stability[names[column]])
            for column, share, lead in zip(kept, shares.tolist(), leads.tolist(), strict=True)
        ),
        fitted_at=job.now,
        stability={name: share for name, share in stability.items() if share > 0.01},
        selector_memory=selection.memory,
    )


def _leads(columns: Floats, path: Floats) -> Floats:
    """For each feature, how many steps later load's change follows it most closely."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    return np.asarray(1 + np.abs(centred @ nan_to_zero(signed_log(path)).T).argmax(axis=1))


def _held_out(job: RefitJob) -> Mask:
    """Every fourth stretch of what the previous model has not seen. The next refit trains on it."""
    origins = job.training_set.origins
    first = max(origins[0], (job.previous.fitted_at or 0) // job.settings.step)
    return np.asarray(
        (origins >= first) & ((origins - first) * TEST_STRETCHES // max(1, origins[-1] + 1 - first) % 4 == 1)
    )


def _examples(training_set: TrainingSet, model: Model, rows: Mask) -> Examples:
    column = {signal: index for index, signal in enumerate(training_set.candidates)}
    signals = np.zeros((len(model.signals), len(rows)), np.float32)
    for values, signal in zip(signals, model.signals, strict=True):
        values[:] = training_set.signals[column[signal]] if signal in column else 0
    weight = shared_out(
        (training_set.features.scale / training_set.unit) ** SIZE_MATTERS / training_set.chance,
        training_set.is_pool,
    ).ravel()
    weight = np.minimum(weight, 50 / len(weight))  # so that a few wild rows cannot take over
    examples = Examples(*flattened(training_set.features, signals), training_set.change.ravel(), weight)
    return examples.rows(np.flatnonzero(~np.isnan(training_set.change) & rows))


def _tests_worse(model: Model, previous: Model, training_set: TrainingSet, rows: Mask) -> bool:
    """Whether its held-out loss is higher by more than chance would explain."""
    if not rows.any():
        return False
    excess = _losses(model.network, _examples(training_set, model, rows))
    excess -= _losses(previous.network, _examples(training_set, previous, rows))
    return not excess.sum() <= 2 * np.sqrt((excess**2).sum())


def _losses(network: Network, examples: Examples) -> Floats:
    return np.asarray(examples.weight * network.losses(examples))


def select_features(
    selector: str, names: list[str], x: Floats, y: Floats, *, gap: int, memory: State, seed: int
) -> Selection:
    """Rank the columns of `x`, whose rows are in time order. Rows within `gap` share a future."""
    count = len(names)
    if selector == "all":
        return Selection(np.arange(count), count, np.ones(count))
    useful = varying(x)
    if not useful.any() or not varying(y):
        return Selection(np.arange(count), 1, np.ones(count), memory=memory)  # an idle fleet teaches nothing
    if selector != "td-svm-rfe":
        return _ask_estimator(selector, x, y, seed)

    columns = np.flatnonzero(useful)
    agent = Agent([names[column] for column in columns], memory)
    # A young history may be little longer than the gap, and still needs a choice.
    ranking = search(x[:, columns], y, agent, seed, gap=min(gap, len(y) // 4))
    importance = np.zeros(count)
    importance[columns] = ranking.scores
    order = np.concatenate([columns[ranking.order], np.flatnonzero(~useful)])
    return Selection(order, ranking.kept, importance, memory=agent.memory())


def _ask_estimator(selector: str, x: Floats, y: Floats, seed: int) -> Selection:
    wanted = None if SELECTION_METHODS[selector].sizes_itself else min(MAX_KEPT, int(varying(x).sum()))
    estimator = SELECTION_METHODS[selector].build(
        n_features_to_select=wanted, task="regression", random_state=seed, n_references=RELIEF_ROWS
    )
    estimator.fit(standardised(x), y)
    return Selection(estimator.order_, estimator.n_features_, 1 / (1 + positions(estimator.order_)))
