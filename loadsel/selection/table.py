"""Ranking the columns of a user's table, which may have gaps, text and columns that say nothing."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array, Floats
from loadsel.errors import InputError
from loadsel.selection._arrays import standardised, varying
from loadsel.selection.methods import SELECTION_METHODS

USUAL_COUNT = 10  # for the methods that cannot tell how many columns are worth keeping
MIN_ROWS = 4
RELIEF_ROWS = 2000
UNNAMED = re.compile(r"column 1|Unnamed: 0|__index_level_0__")  # the index that pandas or R saved


@dataclass(frozen=True)
class RankedTable:
    task: str
    classes: dict[str, int]  # the rows in each, unless the target is a quantity
    rows: int
    ordered_by: str | None
    columns: list[str]  # best first
    kept: int
    may_be_luck: bool  # the method tested its choice against noise, and it failed
    scores: list[float] | None  # in the same order, if the method has any
    skipped: dict[str, str]  # each column that was not ranked, and why
    filled: dict[str, int]  # each column with gaps, and how many its median filled
    rows_without_target: int


def numeric_columns(table: pa.Table) -> tuple[list[str], Floats]:
    """The names of the columns of numbers and truth values, and their values, with NaN in the gaps."""
    found = [
        (name, column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if _is_numeric(column.type)
    ]
    values = np.empty((len(found), table.num_rows))
    for row, (_, column) in zip(values, found, strict=True):
        row[:] = column.to_numpy()
    return [name for name, _ in found], values.T


def rank_table(
    table: pa.Table,
    target: str,
    method: str,
    *,
    count: int | None = None,
    ignore: Collection[str] = (),
    time: str | None = None,
    **wishes: Any,
) -> RankedTable:
    """`time` names a column to put the rows in order by. `wishes` go to the estimator if it takes them."""
    for name in (target, *ignore, *([time] if time else [])):
        _require(table, name)
    if time:
        if table[time].null_count:
            raise InputError(
                f"{time} is empty in {table[time].null_count} row(s); fill them in or remove them"
            )
        table = table.sort_by(time)
    y, known = _target(table[target], target)
    if known.sum() < MIN_ROWS:
        raise InputError(f"only {known.sum()} rows have a value for {target}; give at least {MIN_ROWS}")
    others = table.drop_columns(list({target, *ignore, time or target}))
    skipped = {name: reason for name in others.column_names if (reason := _unfit(name, others[name]))}
    names, x = numeric_columns(others.select([name for name in others.column_names if name not in skipped]))
    x = x[known]
    gaps = ~np.isfinite(x)
    missing = gaps.sum(axis=0)
    for column in np.flatnonzero(missing):
        present = x[~gaps[:, column], column]
        x[gaps[:, column], column] = np.median(present) if len(present) else 0
    useful = varying(x)
    skipped |= {names[c]: "empty" if missing[c] == len(x) else "constant" for c in np.flatnonzero(~useful)}
    filled = {names[c]: int(missing[c]) for c in np.flatnonzero(useful & (missing > 0))}
    names, x = [names[c] for c in np.flatnonzero(useful)], x[:, useful]
    if not names:
        raise InputError(f"no column besides {target} holds numbers that vary, so there is nothing to rank")
    if count and count > len(names):
        raise InputError(
            f"-k is {count}, but only {len(names)} columns hold numbers that vary; ask for fewer"
        )

    chosen = SELECTION_METHODS[method]
    if wishes.get("task") == "regression" and not chosen.continuous:
        raise InputError(f"{method} needs class labels; choose another method for regression")
    wanted = count or (None if chosen.sizes_itself else min(USUAL_COUNT, len(names)))
    estimator = chosen.build(
        n_features_to_select=wanted, time_ordered=bool(time), n_references=RELIEF_ROWS, **wishes
    )
    if wishes.get("gap") and "gap" not in estimator.get_params():
        raise InputError(f"--gap: {method} does not test on later rows; remove it, or use td-svm-rfe")
    estimator.fit(standardised(x) if chosen.standardised else x, y[known])
    scores = getattr(estimator, "scores_", None)
    return RankedTable(
        task=estimator.task_,
        classes=_classes(y[known]) if estimator.task_ == "classification" else {},
        rows=len(x),
        ordered_by=time,
        columns=[names[column] for column in estimator.order_],
        kept=int(estimator.n_features_),
        may_be_luck=getattr(estimator, "may_be_luck_", False),
        scores=None if scores is None else scores[estimator.order_].tolist(),
        skipped=skipped,
        filled=filled,
        rows_without_target=int((~known).sum()),
    )


def _require(table: pa.Table, name: str) -> None:
    names = table.column_names
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"two columns are named {repeated}; rename one")
    if name not in names:
        near = get_close_matches(name, names, 3, 0.5) or names[:8]
        raise InputError(f"there is no column {name!r}; try one of {', '.join(near)}")


def _unfit(name: str, column: pa.ChunkedArray) -> str | None:
    """Why a column is no candidate. Row numbers would explain any target that the file is sorted by."""
    if not _is_numeric(column.type):
        return "not numeric"
    if UNNAMED.fullmatch(name):
        values = np.asarray(column.to_numpy(), float)
        if len(np.unique(values)) == len(values) and (values == values.round()).all():
            return "row numbers"
    return None


def _target(column: pa.ChunkedArray, name: str) -> tuple[Array, Array]:
    """The values, and which of them are known."""
    if _is_numeric(column.type):
        values = np.asarray(column.to_numpy(), float)
        return values, np.isfinite(values)
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise InputError(f"{name} holds {column.type}; the target must be numbers or class labels")
    labels = np.array(column.cast(pa.string()).fill_null("").to_pylist(), str)
    return labels, labels != ""


def _classes(y: Array) -> dict[str, int]:
    labels, sizes = np.unique(y, return_counts=True)
    names = [label if isinstance(label, str) else f"{label:.15g}" for label in labels.tolist()]
    return dict(zip(names, sizes.tolist(), strict=True))


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)
