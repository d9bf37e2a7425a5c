"""Choosing features and fitting the model. It needs only the job, so it can run in another process."""

from dataclasses import dataclass, replace

import numpy as np

from loadsel.arrays import Floats, Mask
from loadsel.forecast.choice.own_features import choose_own_features, price_of
from loadsel.forecast.choice.signals import choose_signals
from loadsel.forecast.features import layout
from loadsel.forecast.model import KeptFeature, Model
from loadsel.forecast.network import BATCH, Examples, Network
from loadsel.forecast.signals.regression import Signal
from loadsel.forecast.signals.trial import SignalTrial
from loadsel.forecast.training_set import TrainingSet
from loadsel.settings import Settings

MAX_TRAINING_STEPS, PASSES, LEARNING_RATE = 500, 5, 5e-4
REGULARISATION = 2400  # towards the pretrained weights, divided by the root of the examples in history
STABILITY_MEMORY = 0.75
TEST_STRETCHES = 12


@dataclass(frozen=True)
class RefitJob:
    settings: Settings
    now: int
    previous: Model
    training_set: TrainingSet
    effort: float  # the share of a full refit that is called for
    chooses_on: int  # the steps of history, if load's own features are to be chosen again; else 0
    signal_trial: SignalTrial | None


def refit(job: RefitJob) -> Model:
    """The new model. If its network tests worse than the previous one, that stays, with its features."""
    previous, tested = job.previous, _held_out(job)
    model, gains = replace(previous, fitted_at=job.now), _own_gains(previous)
    if job.chooses_on:
        gains, memory = choose_own_features(job.training_set, job.settings, previous.selector_memory)
        model = replace(model, chosen_at=job.now, chosen_on=job.chooses_on, selector_memory=memory)
    fitted = replace(model, own_features=frozenset(gains))
    fitted = replace(fitted, network=_trained(job, fitted, ~tested))
    if _tests_worse(fitted, previous, job.training_set, tested):
        known = _own_gains(previous) | gains
        fitted, gains = model, {name: known.get(name, 0.0) for name in previous.own_features}
    signals = choose_signals(job.signal_trial, job.settings) if job.signal_trial else {}
    return _described(fitted, gains, signals, job.settings)


def _own_gains(model: Model) -> dict[str, float]:
    return {kept.name.rpartition(":")[2]: kept.gain for kept in model.features if not kept.lead}


def _described(
    model: Model, own: dict[str, float], signals: dict[Signal, float], settings: Settings
) -> Model:
    """The model, with these signals and the list of all that feeds it."""
    left = max(0.0, 1 - sum(signals.values()))  # load's own features act on what the signals leave
    load, step = settings.load, settings.step
    kept = [KeptFeature(f"{load}:{name}", load, left * gain, 0, 0, gain) for name, gain in own.items()]
    kept += [KeptFeature(s.metric, s.metric, gain, s.lead * step, 0, gain) for s, gain in signals.items()]
    memory, names = STABILITY_MEMORY if model.stability else 0, {feature.name for feature in kept}
    stability = {
        name: memory * model.stability.get(name, 0) + (1 - memory) * (name in names)
        for name in sorted(names | model.stability.keys())
    }
    total = sum(feature.importance for feature in kept)
    return replace(
        model,
        signals=tuple(sorted(signals)),
        features=tuple(
            f._replace(
                importance=f.importance / total if total else 1 / len(kept), stability=stability[f.name]
            )
            for f in sorted(kept, key=lambda f: (-f.importance, f.name))
        ),
        stability={name: share for name, share in stability.items() if share > 0.01},
    )


def _trained(job: RefitJob, model: Model, rows: Mask) -> Network:
    training_set, parts = job.training_set, layout(model.own_features)
    examples = _examples(training_set, model, rows)
    trained = model.network_in_use.trained(
        examples,
        steps=min(int(job.effort * MAX_TRAINING_STEPS), 20 + PASSES * len(examples.change) // BATCH),
        rate=LEARNING_RATE,
        random=np.random.default_rng([job.settings.seed, job.now]),
        reference=Model().network.part(*parts),
        regularisation=REGULARISATION / (training_set.population * len(training_set.horizons)) ** 0.5,
    )
    return model.network.with_part(trained, *parts)


def _held_out(job: RefitJob) -> Mask:
    """Every fourth stretch of what the previous model has not seen. The next refit trains on it."""
    origins = job.training_set.origins
    first = max(origins[0], (job.previous.fitted_at or 0) // job.settings.step)
    return np.asarray(
        (origins >= first) & ((origins - first) * TEST_STRETCHES // max(1, origins[-1] + 1 - first) % 4 == 1)
    )


def _examples(training_set: TrainingSet, model: Model, rows: Mask) -> Examples:
    inputs, base_forecasts = training_set.features.only(model.own_features).flattened()
    examples = Examples(inputs, base_forecasts, training_set.change.ravel(), training_set.weight.ravel())
    return examples.rows(np.flatnonzero(~np.isnan(training_set.change) & rows))


def _tests_worse(model: Model, previous: Model, training_set: TrainingSet, rows: Mask) -> bool:
    """Whether its held-out loss is higher by more than chance, and the CPU time that it saves, explain."""
    if not rows.any():
        return False
    losses, before = (_losses(each, _examples(training_set, each, rows)) for each in (model, previous))
    saved = price_of(previous.own_features - model.own_features) * before.sum()
    excess = losses - before
    return not excess.sum() <= saved + 2 * np.sqrt((excess**2).sum())


def _losses(model: Model, examples: Examples) -> Floats:
    return np.asarray(examples.weight * model.network_in_use.losses(examples))
