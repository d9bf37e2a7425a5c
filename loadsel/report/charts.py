"""Charts over time, as inline SVG that takes its colours from the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from markupsafe import Markup

from loadsel.arrays import Floats, Ints
from loadsel.times import DAY, HOUR, MINUTE, SECOND

LEFT, RIGHT, TOP, BOTTOM = 44, 18, 8, 20
TIME_TICKS = [n * MINUTE for n in (1, 5, 15, 30)] + [n * HOUR for n in (1, 3, 6, 12)]
TIME_TICKS += [n * DAY for n in (1, 2, 4, 7, 14, 28, 91, 365)]


@dataclass(frozen=True)
class Line:
    label: str
    values: Floats  # one for each time; NaN leaves a gap
    style: Literal["actual", "estimate", "forecast", "supply", "limit"]
    upper: Floats | None = None  # the top of a band around the line
    lower: Floats | None = None  # its bottom, if that is not the line itself


def time_chart(times: Ints, lines: Sequence[Line], width: int = 520, height: int = 170) -> Markup:
    """A figure with its legend. The axis starts at zero, times are UTC, and long series keep their peaks."""
    drawn = [values for line in lines for values in (line.values, line.upper) if values is not None]
    highest = max((float(values[np.isfinite(values)].max(initial=0)) for values in drawn), default=0)
    if len(times) < 2:
        return Markup('<p class="note">Too few readings to draw.</p>')
    frame = _Frame(int(times[0]), int(times[-1]), 1.04 * highest or 1, width, height)
    shapes = [*frame.value_axis(), *frame.time_axis()]
    for line in lines:
        if line.upper is not None:
            shapes.append(f'<path class="band {line.style}" d="{frame.band(times, line)}"/>')
        shapes.append(f'<path class="line {line.style}" d="{frame.line(times, line.values)}"/>')
    legend = Markup().join(Markup('<span class="{0.style}">{0.label}</span>').format(line) for line in lines)
    return Markup(
        '<figure><svg class="chart" role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>'
        '<figcaption class="legend note">{}</figcaption></figure>'
    ).format(", ".join(line.label for line in lines), width, height, Markup("".join(shapes)), legend)


@dataclass(frozen=True)
class _Frame:
    start: int
    end: int
    top: float
    width: int
    height: int

    def x(self, times: Ints) -> Floats:
        return np.asarray(LEFT + (times - self.start) / (self.end - self.start) * (self.width - LEFT - RIGHT))

    def y(self, values: Floats) -> Floats:
        return np.asarray(self.height - BOTTOM - values / self.top * (self.height - TOP - BOTTOM))

    def value_axis(self) -> list[str]:
        power = 10 ** math.floor(math.log10(self.top / 5))
        values = np.arange(0, self.top, next(n * power for n in (1, 2, 5, 10) if 5 * n * power >= self.top))
        return [
            f'<path class="rule" d="M{LEFT} {y:.0f}H{self.width - RIGHT}"/>'
            f'<text x="{LEFT - 6}" y="{y + 4:.0f}" text-anchor="end">{_short(value)}</text>'
            for value, y in zip(values, self.y(values), strict=True)
        ]

    def time_axis(self) -> list[str]:
        least = (self.end - self.start) * 70 / self.width
        gap = next((tick for tick in TIME_TICKS if tick >= least), math.ceil(least / DAY) * DAY)
        times = np.arange(self.start + -self.start % gap, self.end + 1, gap)
        return [
            f'<text x="{x:.0f}" y="{self.height - 4}" text-anchor="middle">{_moment(time)}</text>'
            for time, x in zip(times.tolist(), self.x(times), strict=True)
        ]

    def line(self, times: Ints, values: Floats) -> str:
        def span(x: float, low: float, high: float) -> str:
            return f"{x:.0f} {low:.1f}" + (f" {x:.0f} {high:.1f}" if low - high > 0.5 else "")

        stretches = self._columns(times, values, values)
        return "".join(f"M{' '.join(map(span, *stretch))}h0" for stretch in stretches)  # h0 shows lone points

    def band(self, times: Ints, line: Line) -> str:
        assert line.upper is not None
        bottom = line.values if line.lower is None else line.lower
        return "".join(
            "M" + " ".join(map("{:.0f} {:.0f}".format, [*x, *x[::-1]], [*high, *low[::-1]])) + "Z"
            for x, low, high in self._columns(times, bottom, line.upper)
        )

    def _columns(self, times: Ints, low: Floats, high: Floats) -> list[list[list[float]]]:
        """Each unbroken stretch, as its pixel columns and the lowest and highest point in each."""
        x, starts = np.unique(np.rint(self.x(times)), return_index=True)
        points = np.array([x, self.y(np.fmin.reduceat(low, starts)), self.y(np.fmax.reduceat(high, starts))])
        known = np.isfinite(points).all(axis=0)
        edges = np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2)
        return [points[:, first:last].tolist() for first, last in edges]


def _short(value: float) -> str:
    size, suffix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= unit[0]), (1, ""))
    return f"{value / size:.3g}{suffix}"


def _moment(time: int) -> str:
    moment = datetime.fromtimestamp(time // SECOND, UTC)
    return f"{moment:%H:%M}" if time % DAY else f"{moment.day} {moment:%b}"
