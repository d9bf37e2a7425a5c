"""A short way to state a family of gauges, and a quick way to write it."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from prometheus_client import Metric

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_SPELLINGS = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}


class Gauges(Metric):
    """A family that holds its text and no samples: an object for each series would cost five times more."""

    def __init__(self, name: str, meaning: str, lines: str) -> None:
        super().__init__(name, meaning, "gauge")
        self.text = f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{lines}"


def gauges(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> Gauges:
    """Each row holds the values of the labels, then the value of the gauge."""
    name = f"loadsel_{name}"
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    series = (name + "{{" + pairs + "}}" if labels else name).format
    escaped = cache(lambda text: str(text).translate(_ESCAPES))
    lines = []
    for *values, value in rows:
        number = repr(float(value))
        lines.append(f"{series(*map(escaped, values))} {_SPELLINGS.get(number, number)}\n")
    return Gauges(name, meaning, "".join(lines))
