"""Choosing signals and fitting the model. It needs only the job, so it can run in another process."""

from dataclasses import dataclass, replace

import numpy as np

from loadsel.arrays import Floats, Mask
from loadsel.forecast.cells import known_mean, squashed, zeroed
from loadsel.forecast.choice import choose
from loadsel.forecast.model import KeptFeature, Model, flattened
from loadsel.forecast.network import BATCH, Examples, Network
from loadsel.forecast.sampling import Sample, shared_out
from loadsel.settings import Settings

MOST_STEPS, PASSES, RATE = 500, 5, 4e-4
PULL = 2400  # towards the prior, divided by the root of the number of examples that history holds
SIZE_MATTERS = 0.85  # 0 would weigh all servers alike, and 1 by their error in players
STABILITY_MEMORY = 0.75
TEST_BLOCKS = 12


@dataclass(frozen=True)
class RefitJob:
    settings: Settings
    now: int
    previous: Model
    sample: Sample


def refit(job: RefitJob) -> Model:
    """The new model; or the previous one, dated now, if the new one tests worse."""
    chosen = _choose_signals(job)
    sample, tested = job.sample, _held_out(job)
    examples = _examples(sample, chosen, ~tested)
    signals = list(chosen.signals)
    network = job.previous.network_for(signals).trained(
        examples,
        steps=min(MOST_STEPS, 20 + PASSES * len(examples.change) // BATCH),
        rate=RATE,
        random=np.random.default_rng([job.settings.seed, job.now]),
        home=Model().network_for(signals),
        pull=PULL / np.sqrt(sample.population * len(sample.horizons)),
    )
    model = replace(chosen, network=network)
    if not _tests_worse(model, job.previous, sample, tested):
        return model
    kept = job.previous.features or tuple(f for f in chosen.features if f.metric == job.settings.load)
    return replace(chosen, network=job.previous.network, signals=job.previous.signals, features=kept)


def _choose_signals(job: RefitJob) -> Model:
    """A model with its features chosen, and the prior for a network.

    The selector ranks load's own history along with the other metrics. The prior is built on that
    history, so all of it stays; other metrics stay only if the selector keeps them.
    """
    sample, load, previous = job.sample, job.settings.load, job.previous
    own = len(sample.features.names)
    names = [*(f"{load}:{name}" for name in sample.features.names), *(s.name for s in sample.candidates)]
    columns = np.concatenate([sample.features.inputs[:own].mean(axis=1), sample.signals])
    horizon_share = sample.horizons.max() / (np.ptp(sample.origins) + 1)
    choice = choose(
        job.settings.selector,
        names,
        columns.T,
        known_mean(squashed(sample.change), axis=0),
        gap=int(np.ceil(horizon_share * len(sample.origins))),
        memory=previous.selector_memory,
        seed=job.settings.seed,
    )
    chosen = {names[column] for column in choice.order[: choice.kept]}
    memory = STABILITY_MEMORY if previous.stability else 0
    stability = {n: memory * previous.stability.get(n, 0) + (1 - memory) * (n in chosen) for n in names}

    kept = [int(column) for column in choice.order if column < own or names[column] in chosen]
    metrics = [load] * own + [signal.metric for signal in sample.candidates]
    shares = choice.importance[kept] / (choice.importance[kept].sum() or 1)
    leads = _leads(columns[kept], sample.path) * job.settings.step
    return Model(
        signals=tuple(sample.candidates[column - own] for column in kept if column >= own),
        features=tuple(
            KeptFeature(names[column], metrics[column], share, lead, stability[names[column]])
            for column, share, lead in zip(kept, shares.tolist(), leads.tolist(), strict=True)
        ),
        fitted_at=job.now,
        stability={name: share for name, share in stability.items() if share > 0.01},
        selector_memory=choice.memory,
    )


def _leads(columns: Floats, path: Floats) -> Floats:
    """For each feature, how many steps later load's change follows it most closely."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    return np.asarray(1 + np.abs(centred @ zeroed(squashed(path)).T).argmax(axis=1))


def _held_out(job: RefitJob) -> Mask:
    """Every fourth stretch of what the previous model has not seen. The next refit trains on it."""
    origins = job.sample.origins
    first = max(origins[0], (job.previous.fitted_at or 0) // job.settings.step)
    return np.asarray(
        (origins >= first) & ((origins - first) * TEST_BLOCKS // max(1, origins[-1] + 1 - first) % 4 == 1)
    )


def _examples(sample: Sample, model: Model, rows: Mask) -> Examples:
    column = {signal: index for index, signal in enumerate(sample.candidates)}
    signals = np.zeros((len(model.signals), len(rows)), np.float32)
    for values, signal in zip(signals, model.signals, strict=True):
        values[:] = sample.signals[column[signal]] if signal in column else 0
    weight = shared_out(
        (sample.features.scale / sample.unit) ** SIZE_MATTERS / sample.chance, sample.is_pool
    ).ravel()
    weight = np.minimum(weight, 50 / len(weight))  # so that a few wild rows cannot take over
    examples = Examples(*flattened(sample.features, signals), sample.change.ravel(), weight)
    return examples.rows(np.flatnonzero(~np.isnan(sample.change) & rows))


def _tests_worse(model: Model, previous: Model, sample: Sample, rows: Mask) -> bool:
    """Whether its held-out loss is higher by more than chance would explain."""
    if not rows.any():
        return False
    excess = _losses(model.network, _examples(sample, model, rows))
    excess -= _losses(previous.network, _examples(sample, previous, rows))
    return not excess.sum() <= 2 * np.sqrt((excess**2).sum())


def _losses(network: Network, examples: Examples) -> Floats:
    return np.asarray(examples.weight * network.losses(examples))
