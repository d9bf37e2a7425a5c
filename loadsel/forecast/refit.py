"""Choosing signals and fitting the model. `prepare` reads the buffer; `refit` needs only the job."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.choice import choose
from loadsel.forecast.clock import Clock
from loadsel.forecast.features import OWN_FEATURES, Features, describe
from loadsel.forecast.model import KeptFeature, Model, flattened
from loadsel.forecast.network import Examples, Network
from loadsel.forecast.signals import Signal, candidates, signal_features
from loadsel.settings import Settings
from loadsel.telemetry.buffer import Buffer

MOST_ROWS, FEWEST_ROWS = 20_000, 32


@dataclass(frozen=True)
class RefitJob:
    """A bounded, seeded sample of history, with rows in time order."""

    settings: Settings
    now: int
    previous: Model
    features: Features
    candidates: list[Signal]
    signals: Floats  # a column for each candidate
    actual: Floats  # by row and horizon; NaN where unknown
    gap: int  # rows that one horizon spans


def prepare(buffer: Buffer, clock: Clock, horizons: Ints, previous: Model) -> RefitJob | None:
    """The job for a refit now, or None while there is too little history."""
    grid, settings = buffer.grid, buffer.settings
    if grid.newest is None or grid.oldest is None:
        return None
    span = min(grid.newest - grid.oldest, grid.depth)
    series = np.flatnonzero(buffer.roster.pool_of >= 0)
    random = np.random.default_rng([settings.seed, grid.newest])
    cells = np.sort(random.choice(span * len(series), min(span * len(series), MOST_ROWS), replace=False))
    slots, origins = series[cells % len(series)], grid.newest - span + cells // len(series)
    actual = buffer.demand(slots[:, None], origins[:, None] + horizons)
    usable = ~np.isnan(buffer.demand(slots, origins)) & ~np.isnan(actual).all(axis=1)
    if usable.sum() < FEWEST_ROWS:
        return None
    slots, origins, signals = slots[usable], origins[usable], candidates(buffer)
    return RefitJob(
        settings=settings,
        now=grid.newest * settings.step,
        previous=previous,
        features=describe(buffer.demand, clock, slots, origins, horizons),
        candidates=signals,
        signals=signal_features(buffer, signals, slots, origins),
        actual=actual[usable],
        gap=int(np.ceil(len(slots) * horizons.max() / span)),
    )


def refit(job: RefitJob) -> Model:
    features, load = job.features, job.settings.load
    change = (job.actual - features.last) / features.scale
    names = [*(f"{load}:{name}" for name in OWN_FEATURES), *(signal.name for signal in job.candidates)]
    own = len(OWN_FEATURES)
    choice = choose(
        job.settings.selector,
        names,
        np.hstack([features.inputs[..., :own].mean(axis=1), job.signals]),
        np.nanmean(np.arcsinh(change), axis=1),
        gap=job.gap,
        memory=job.previous.selector_memory,
        seed=job.settings.seed,
    )
    kept = [column for rank, column in enumerate(choice.order) if rank < choice.kept or column < own]
    columns = [column - own for column in kept if column >= own]

    inputs, anchors = flattened(features, job.signals[:, columns])
    weight = np.sqrt(features.scale / features.scale.mean()).astype(np.float32)
    examples = Examples(inputs, anchors, change.ravel(), weight.ravel()).rows(
        np.flatnonzero(~np.isnan(change))
    )
    random = np.random.default_rng(job.settings.seed)
    network = Network.untrained(inputs.shape[1], anchors.shape[1], random)
    metrics = [load] * own + [signal.metric for signal in job.candidates]
    shares = choice.importance / choice.importance[kept].sum()
    return Model(
        network=network.trained(examples, min(2000, len(examples.change) // 20), 3e-3, random),
        signals=tuple(job.candidates[column] for column in columns),
        features=tuple(KeptFeature(names[c], metrics[c], float(shares[c])) for c in kept),
        fitted_at=job.now,
        selector_memory=choice.memory,
    )
