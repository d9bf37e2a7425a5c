"""The validation report."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from loadsel.report.page import render_page
from loadsel.validation.comparison import LEAKY
from loadsel.validation.design import TITLES
from loadsel.validation.papers import NINE_GENES, SCALINGS

WIDTH, LINE = 520, 18
CLASS_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999")


def render_validation(results: dict[str, Any]) -> str:
    titles = {**TITLES, LEAKY: "F-test, outside the folds"}
    points = [
        Point(titles[row["method"]], row["stability"], row["balanced_accuracy"]) for row in results["methods"]
    ]
    control = [Interval(titles[row["method"]], **row["above_chance"]) for row in results["control"]]
    changes: dict[str, list[Interval]] = {}
    for row in results["ablation"]:
        if row["loss_change"]:
            changes.setdefault(row["domain"], []).append(Interval(row["arm"], **row["loss_change"]))
    return render_page(
        "validation.html",
        "Validation of the feature selectors",
        **results,
        titles=titles,
        nine_genes=NINE_GENES,
        scalings=list(SCALINGS),
        trade_off=scatter_plot(points, "Stability", "Balanced accuracy"),
        control_plot=interval_plot(control, "Balanced accuracy above chance"),
        ablation_plots=[
            interval_plot(intervals, f"Change of loss on {domain}") for domain, intervals in changes.items()
        ],
        consensus_plot=consensus_plot,
    )


class Point(NamedTuple):
    label: str
    x: float
    y: float


class Interval(NamedTuple):
    label: str
    mean: float
    low: float
    high: float


class _Axis:
    """From values to pixels, with round ticks that enclose the values."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        rough = max(float(np.ptp(values)), 1e-3) / 5
        decade = 10 ** np.floor(np.log10(rough))
        step = next(decade * size for size in (1, 2, 5, 10) if decade * size >= rough)
        first = np.floor(min(values) / step)
        self.ticks = step * np.arange(first, max(first + 1, np.ceil(max(values) / step)) + 1) + 0.0
        self._pixels = start, end

    def __call__(self, value: float) -> float:
        return round(float(np.interp(value, self.ticks[[0, -1]], self._pixels)), 1)

    def across(self, title: str, bottom: float) -> Iterable[Markup]:
        for tick in self.ticks:
            yield _line(self(tick), 4, self(tick), bottom, "rule")
            yield _text(self(tick), bottom + 14, f"{tick:.3g}", "middle")
        yield _text(sum(self._pixels) / 2, bottom + 30, title, "middle")


def scatter_plot(points: Sequence[Point], x_title: str, y_title: str) -> Markup:
    if not points:
        return Markup()
    right, bottom = WIDTH - 140, 280
    x, y = _Axis([p.x for p in points], 44, right), _Axis([p.y for p in points], bottom, 26)
    shapes = [*x.across(x_title, bottom), _text(0, 12, y_title, "start")]
    for tick in y.ticks:
        shapes += [_line(44, y(tick), right, y(tick), "rule"), _text(38, y(tick) + 4, f"{tick:.3g}", "end")]
    # Labels stand in a column, in the points' order, so that close points stay legible.
    level, spacing = 0.0, 13
    for place, point in enumerate(sorted(points, key=lambda point: -point.y)):
        level = min(
            max(level + spacing, y(point.y) - 2 * spacing), bottom - spacing * (len(points) - 1 - place)
        )
        shapes.append(_line(x(point.x), y(point.y), right + 12, level, "leader"))
        shapes += [_dot(x(point.x), y(point.y)), _text(right + 16, level + 4, point.label, "start")]
    return _svg(shapes, WIDTH, bottom + 36, f"{y_title} against {x_title}")


def interval_plot(intervals: Sequence[Interval], title: str) -> Markup:
    if not intervals:
        return Markup()
    bottom = LINE * (len(intervals) + 1)
    x = _Axis([0, *(end for interval in intervals for end in (interval.low, interval.high))], 185, WIDTH - 24)
    shapes = [*x.across(title, bottom), _line(x(0), 4, x(0), bottom, "line limit")]
    for place, interval in enumerate(intervals, 1):
        level = LINE * place
        shapes.append(_text(175, level + 4, interval.label, "end"))
        shapes += [
            _line(x(interval.low), level, x(interval.high), level, "line forecast"),
            _dot(x(interval.mean), level),
        ]
    return _svg(shapes, WIDTH, bottom + 36, title)


def consensus_plot(consensus: Sequence[Sequence[float]], labels: Sequence[str]) -> Markup:
    """The matrix, darker where samples cluster together, under a strip of their classes."""
    size, colours = len(labels), dict(zip(sorted(set(labels)), CLASS_COLOURS * len(labels), strict=False))
    cell = Markup(
        '<rect x="{}" y="{}" width="{}" height="{}" fill="{}" opacity="{}" shape-rendering="crispEdges"/>'
    )
    shapes = [cell.format(column, 0, 1, 1.5, colours[label], 1) for column, label in enumerate(labels)]
    for row, shares in enumerate(consensus, 2):
        column = 0
        for share, run in groupby(shares):
            length = len(list(run))
            shapes.append(cell.format(column, row, length, 1, "currentColor", round(0.06 + 0.94 * share, 2)))
            column += length
    key = Markup('<span style="color: {}">{}</span> ')
    legend = Markup().join(key.format(colour, label) for label, colour in colours.items())
    return _svg(shapes, size, size + 2, "Consensus matrix") + Markup(
        '<div class="legend note">{}</div>'
    ).format(legend)


def _svg(shapes: Iterable[Markup], width: int, height: int, description: str) -> Markup:
    frame = Markup('<svg class="chart forecast" viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>')
    return frame.format(width, height, description, Markup().join(shapes))


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> Markup:
    return Markup('<line class="{}" x1="{}" y1="{}" x2="{}" y2="{}"/>').format(style, x1, y1, x2, y2)


def _dot(x: float, y: float) -> Markup:
    return Markup('<circle cx="{}" cy="{}" r="3.5" fill="currentColor"/>').format(x, y)


def _text(x: float, y: float, text: str, anchor: str) -> Markup:
    return Markup('<text x="{}" y="{}" text-anchor="{}">{}</text>').format(x, y, anchor, text)
