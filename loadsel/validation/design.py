"""What a study may be asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from loadsel.selection.methods import SELECTION_METHODS

TITLES = {**{name: method.title for name, method in SELECTION_METHODS.items()}, "f-test": "F-test"}
PARTS = ("comparison", "golub", "clustering", "pc_lr", "control", "ablation")


@dataclass(frozen=True)
class Study:
    parts: Sequence[str] = PARTS
    methods: Sequence[str] = tuple(TITLES)
    repeats: int = 2  # of cross-validation
    seeds: int = 5  # behind each interval
    restarts: int = 20  # of NMF
    seed: int = 0
