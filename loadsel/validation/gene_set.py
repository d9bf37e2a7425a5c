"""Labelled gene-expression data, and what is done to it before any fold is drawn."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loadsel.arrays import Array, Floats, Mask
from loadsel.errors import InputError

FOLDS = 5


@dataclass(frozen=True)
class GeneSet:
    name: str
    values: Floats  # by sample and gene
    labels: Array
    genes: Array
    samples: Array
    training: Mask | None = None  # the authors' own split, if they made one

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.labels), len(self.genes)) or not len(self.genes):
            raise InputError(
                f"{self.name}: give one label for each sample and a numeric column for each gene"
            )
        if not (finite := np.isfinite(self.values).all(axis=0)).all():
            raise InputError(
                f"{self.name}: gene {self.genes[finite.argmin()]} has missing values; fill them in"
            )

    def among(self, rows: Mask) -> Self:
        training = None if self.training is None else self.training[rows]
        return replace(
            self,
            values=self.values[rows],
            labels=self.labels[rows],
            samples=self.samples[rows],
            training=training,
        )

    def for_folds(self) -> Self:
        """Without classes too small to be in every fold, and with counts as log counts per million.

        Each sample is scaled by itself alone, so nothing passes from a test sample to a training one.
        """
        _, codes, sizes = np.unique(self.labels, return_inverse=True, return_counts=True)
        if (sizes >= FOLDS).sum() < 2:
            raise InputError(f"{self.name}: cross-validation needs two classes of at least {FOLDS} samples")
        kept = self.among(sizes[codes] >= FOLDS)
        if not self.name.startswith("rnaseq"):
            return kept
        return replace(kept, values=np.log1p(1e6 * kept.values / kept.values.sum(axis=1, keepdims=True)))
